#include "codegen/matmul/dequantize.hpp"
#include "embedded/matmul.hpp"

namespace kiln::codegen::matmul {
namespace {

bool applies(const Step& step, ir::ElementOp op) {
  return step.kind == Step::Kind::element && step.element == op && step.mask == kNoStep;
}

}  // namespace

std::optional<PackedWeights> load_packed_weights(KernelWriter& writer, Point& point, int step) {
  Builder& builder = writer.builder();
  const std::vector<Step>& steps = point.steps();
  const DType dtype = steps[step].dtype;
  if (writer.target().backend != Backend::cuda || (dtype != f16 && dtype != bf16) ||
      !applies(steps[step], ir::ElementOp::cast)) {
    return std::nullopt;
  }
  const Step& wide = steps[steps[step].operands[0]];
  const bool has_offset = applies(wide, ir::ElementOp::fma);
  if (wide.dtype != f32 || !(has_offset || applies(wide, ir::ElementOp::multiply))) {
    return std::nullopt;
  }
  const auto before_widening = [&](int operand) {
    const Step& widened = steps[wide.operands[operand]];
    return applies(widened, ir::ElementOp::cast) ? &steps[widened.operands[0]] : nullptr;
  };
  const auto factor = [&](int operand) {
    const Step* narrow = before_widening(operand);
    const bool fits = narrow != nullptr && narrow->dtype == dtype;
    const Value value = fits ? point.value(wide.operands[operand]) : Value();
    return value && builder.lanes_of(value) == 1 && !builder.constant_of(value) ? value : Value();
  };
  const Step* source = before_widening(0);
  if (source == nullptr || !source->unpacks) {
    return std::nullopt;
  }
  const PackedWeights weights = {
      .words = writer.load_i4_words(source->number, point.locate(source->index), point.mask()),
      .scale = factor(1),
      .offset = has_offset ? factor(2) : builder.real(f32, -0.0)};
  return weights.words && weights.scale && weights.offset ? std::optional(weights) : std::nullopt;
}

void define_dequantize(Definitions& definitions) {
  definitions.append(embedded::matmul_dequantize);
}

}  // namespace kiln::codegen::matmul
