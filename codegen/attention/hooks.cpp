#include "codegen/attention/hooks.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "base/dtype.hpp"
#include "codegen/attention/results.hpp"
#include "codegen/custom/scalar_call.hpp"
#include "embedded/attention.hpp"

namespace kiln::codegen::attention {
namespace {

using ir::ElementOp;
using ir::Index;

// No tile reaches further past the end.
constexpr int kFurthestOverhang = 512;

// Beyond this, putting a factor off could overflow what would not have, or the reverse.
bool is_moderate(double factor) {
  return std::abs(factor) >= 0x1p-24 && std::abs(factor) <= 0x1p24;
}

bool is_f32_element(const Step& step, ElementOp op) {
  return step.kind == Step::Kind::element && step.element == op && step.dtype == f32;
}

void emit_return(Builder& builder, std::string_view form, std::vector<Value> operands) {
  builder.foreign_statement(fmt::format("return {}", form), std::move(operands));
}

}  // namespace

Hooks::Hooks(const Problem& problem, int most_lanes)
    : problem_(problem),
      mask_(problem),
      score_(without_factors(problem.step_of(ir::Attention::kScores))) {
  if (score_.factor < 0) {
    score_ = {problem.step_of(ir::Attention::kScores), 1};
  }
  const Index& channels = problem.channels().extent;
  lanes_ = problem.program().assumptions().divisible(channels, most_lanes)
               ? most_lanes
               : static_cast<int>(known_power_of_two(channels, most_lanes));
}

Hooks::Scaled Hooks::without_factors(int step) const {
  const std::vector<Step>& steps = problem_.body().steps;
  const Step& own = steps[step];
  const bool divides = is_f32_element(own, ElementOp::divide);
  for (int side = divides ? 1 : 0;
       side < 2 && (divides || is_f32_element(own, ElementOp::multiply)); ++side) {
    const Step& other = steps[own.operands[side]];
    if (other.kind == Step::Kind::constant) {
      const double constant = other.constant.to_double();
      Scaled rest = without_factors(own.operands[1 - side]);
      rest.factor *= divides ? 1 / constant : constant;
      return is_moderate(rest.factor) ? rest : Scaled{step, 1};
    }
  }
  return {step, 1};
}

matmul::Definitions Hooks::definitions() const {
  matmul::Definitions definitions(problem_.program().target(), problem_.input_dtype(), f32);
  const auto flag = [&](std::string_view name, bool value) {
    definitions.constant(name, value ? 1 : 0);
  };
  flag("kIsBf16", problem_.input_dtype() == bf16);
  flag("kScoreIsProduct", score_.step == problem_.step_of(ir::Attention::kProduct));
  flag("kBoundsFirst", mask_.bounds_first());
  flag("kBoundsEnd", mask_.bounds_end());
  flag("kHasLengths", mask_.has_lengths());
  flag("kHasResidue", mask_.has_residue());
  definitions.constant("kLanes", lanes_);
  definitions.append(fmt::format(
      "constexpr f32 kScoreFactor = {:a}f;\nconstexpr f32 kExponentFactor = {:a}f;",
      static_cast<float>(score_.factor), static_cast<float>(score_.factor * std::numbers::log2e)));
  definitions.append(embedded::attention_hooks);
  return definitions;
}

// Where the probabilities are about to be rounded to 16 bits, a soft cap need not be exact.
Value Hooks::emit_score(KernelWriter& writer, Point& point) const {
  Builder& builder = writer.builder();
  point.set(problem_.step_of(ir::Attention::kProduct), builder.foreign_value(f32, "product"));
  for (int number = 0; number <= score_.step; ++number) {
    const Step& step = point.steps()[number];
    if (step.stage != 1 || problem_.input_dtype() == f32) {
      continue;
    }
    if (const Scaled scaled = without_factors(number); scaled.step != number) {
      point.set(number,
                builder.with_real(ElementOp::multiply, point.value(scaled.step), scaled.factor));
    } else if (is_f32_element(step, ElementOp::tanh)) {
      point.set(number,
                builder.foreign_value(f32, "fast_tanh({})", {point.value(step.operands[0])}));
    } else if (is_f32_element(step, ElementOp::divide) &&
               point.steps()[step.operands[1]].stage == 0) {
      const Value inverse =
          builder.element(ElementOp::fast_reciprocal, {point.value(step.operands[1])});
      point.set(number, builder.multiply(point.value(step.operands[0]), inverse));
    }
  }
  return point.value(score_.step);
}

ir::Indices Hooks::batch_parameter(KernelWriter& writer) const {
  const ir::Axes batch = problem_.batch();
  return unflatten(matmul::hook_parameter(writer, "batch", size_of(batch)), extents_of(batch));
}

Index Hooks::clamped_parameter(KernelWriter& writer, std::string name, const Index& extent) const {
  Builder& builder = writer.builder();
  const Value given = builder.foreign_value(i32, std::move(name));
  const Value last = builder.cast(writer.indices().emit(extent - 1), i32);
  return writer.indices().bind(builder.element(ElementOp::minimum, {given, last}), extent);
}

RowSpan Hooks::span_parameters(KernelWriter& writer) const {
  return {batch_parameter(writer), clamped_parameter(writer, "first_row", problem_.rows()),
          clamped_parameter(writer, "last_row", problem_.rows())};
}

Place Hooks::place_parameters(KernelWriter& writer) const {
  return {batch_parameter(writer), clamped_parameter(writer, "row", problem_.rows()),
          clamped_parameter(writer, "key", problem_.keys().extent)};
}

Value Hooks::start_of(KernelWriter& writer, Operand operand) const {
  return writer.builder().hook("i32 batch, i32 row", [&] {
    const Place place = {batch_parameter(writer),
                         clamped_parameter(writer, "row", problem_.rows())};
    const Point point(writer, problem_.position(place), 1);
    const Index start = point.locate(point.steps()[problem_.step_of(operand)].index);
    emit_return(writer.builder(), "(i64){}", {writer.indices().emit(start)});
  });
}

Value Hooks::finish(KernelWriter& writer) const {
  Builder& builder = writer.builder();
  IndexEmitter& indices = writer.indices();
  return builder.hook(
      "i32 batch, i32 row, i32 vector, const f32* results, f32 highest, f32 total", [&] {
        const Index& channels = problem_.channels().extent;
        Place place = {batch_parameter(writer)};
        place.row = matmul::hook_parameter(writer, "row", problem_.rows() + kFurthestOverhang);
        place.channel =
            matmul::hook_parameter(writer, "vector", channels + kFurthestOverhang) * lanes_;
        const Value row_exists = indices.below(place.row, problem_.rows());
        builder.branch(builder.both(row_exists, indices.below(place.channel, channels)), [&] {
          std::vector<Value> results;
          for (int lane = 0; lane < lanes_; ++lane) {
            results.push_back(builder.foreign_value(f32, fmt::format("results[{}]", lane)));
          }
          const RowTotals totals = {
              builder.foreign_value(f32, "fmaxf(highest * kScoreFactor, kLowestScore)"),
              builder.foreign_value(f32, "total")};
          emit_result(writer, problem_, place, builder.compose(results), {}, totals);
        });
      });
}

std::vector<Value> Hooks::emit(KernelWriter& writer) const {
  Builder& builder = writer.builder();
  builder.kernel().definitions_use_prelude = true;
  const auto narrow = [&](Value value) { return builder.cast(value, i32); };
  const auto row_keys = [&] {
    const Place place = {batch_parameter(writer),
                         clamped_parameter(writer, "row", problem_.rows())};
    Point row(writer, problem_.position(place), 1);
    const KeyRange keys = mask_.row_keys(writer, row);
    emit_return(builder, "KeyRange{{{}, {}}}", {narrow(keys.first), narrow(keys.end)});
  };
  const auto tile_keys = [&] {
    const auto [needed, common] = mask_.tile_keys(writer, span_parameters(writer));
    emit_return(
        builder, "TileKeys{{{{{}, {}}}, {{{}, {}}}}}",
        {narrow(needed.first), narrow(needed.end), narrow(common.first), narrow(common.end)});
  };
  const auto keeps_block = [&] {
    const RowSpan rows = span_parameters(writer);
    const Value first = builder.foreign_value(i32, "first_key");
    const Interval kept =
        mask_.keeps_block(writer, rows, first, builder.foreign_value(i32, "last_key"));
    emit_return(builder, "{} ? Kept::all : {} ? Kept::some : Kept::none", {kept.low, kept.high});
  };
  const auto keeps = [&] {
    Point point(writer, problem_.position(place_parameters(writer)), 1);
    const Value kept = mask_.keeps(writer, point);
    emit_return(builder, "(bool){}", {kept ? kept : builder.integer(boolean, 1)});
  };
  const auto score = [&] {
    const Place place = place_parameters(writer);
    // Past the last row or key a tile holds made-up products, which a user's code must not see.
    Value is_real;
    if (calls_scalar_function(problem_.body())) {
      Point row(writer, problem_.position({place.batch, place.row}), 1);
      const KeyRange keys = mask_.row_keys(writer, row);
      is_real = builder.foreign_value(
          boolean, "(row < {} && key >= {} && key < {})",
          {narrow(writer.indices().emit(problem_.rows())), narrow(keys.first), narrow(keys.end)});
    }
    Point point(writer, problem_.position(place), 1, is_real);
    emit_return(builder, "(f32){}", {emit_score(writer, point)});
  };
  return {builder.hook("i32 batch, i32 row", row_keys),
          builder.hook("i32 batch, i32 first_row, i32 last_row", tile_keys),
          builder.hook("i32 batch, i32 first_row, i32 last_row, i32 first_key, i32 last_key",
                       keeps_block),
          builder.hook("i32 batch, i32 row, i32 key", keeps),
          builder.hook("i32 batch, i32 row, i32 key, f32 product", score),
          finish(writer)};
}

}  // namespace kiln::codegen::attention
