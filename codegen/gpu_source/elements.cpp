#include "codegen/gpu_source/elements.hpp"

#include <algorithm>
#include <array>

#include "base/dtype.hpp"
#include "base/error.hpp"

namespace kiln::codegen::gpu {
namespace {

using ir::ElementOp;

// A spelling is an expression in which {0}, {1} and {2} are the operands. Its value is converted
// to the result's type by the declaration that it initialises.

std::string call_spelling(std::string_view function, std::string_view suffix, ElementOp op) {
  constexpr std::array<std::string_view, 3> kOperands = {"({0})", "({0}, {1})", "({0}, {1}, {2})"};
  return std::string(function).append(suffix).append(kOperands[ir::arity_of(op) - 1]);
}

/// C's own operator, or nothing.
std::string_view operator_spelling(ElementOp op) {
  switch (op) {
    case ElementOp::negative:
      return "-{0}";
    case ElementOp::add:
      return "{0} + {1}";
    case ElementOp::subtract:
      return "{0} - {1}";
    case ElementOp::multiply:
      return "{0} * {1}";
    case ElementOp::divide:
      return "{0} / {1}";
    case ElementOp::bit_and:
      return "{0} & {1}";
    case ElementOp::bit_or:
      return "{0} | {1}";
    case ElementOp::bit_xor:
      return "{0} ^ {1}";
    case ElementOp::shift_left:
      return "{0} << {1}";
    case ElementOp::shift_right:
      return "{0} >> {1}";
    case ElementOp::equal:
      return "{0} == {1}";
    case ElementOp::not_equal:
      return "{0} != {1}";
    case ElementOp::less:
      return "{0} < {1}";
    case ElementOp::less_equal:
      return "{0} <= {1}";
    case ElementOp::where:
      return "{0} ? {1} : {2}";
    default:
      return {};
  }
}

std::string float_spelling(Writer& writer, ElementOp op, DType dtype) {
  if (op == ElementOp::maximum || op == ElementOp::minimum) {
    writer.require(Section::extrema);
    return call_spelling(ir::name_of(op), "", op);
  }
  if (op == ElementOp::fast_exp2 || op == ElementOp::fast_reciprocal) {
    writer.require(Section::approximate);
    return call_spelling(ir::name_of(op), "", op);
  }
  const std::string_view spelling = operator_spelling(op);
  return spelling.empty() ? call_spelling(ir::c_name_of(op), dtype == f32 ? "f" : "", op)
                          : std::string(spelling);
}

std::string integer_spelling(ElementOp op, DType dtype) {
  // Inside a branch on `a == constant`, ptxas 12.0 to 13.0 drops the complement from `~a & b`, at
  // any width. With & or |, NVRTC may keep the conditions of branches in integers, and so meet
  // that.
  if (dtype == boolean && (op == ElementOp::bit_and || op == ElementOp::bit_or)) {
    return op == ElementOp::bit_and ? "{0} && {1}" : "{0} || {1}";
  }
  if (dtype == boolean && op == ElementOp::bit_xor) {
    return "{0} != {1}";
  }
  // What can overflow is done unsigned, and at least as wide as int, where C defines it to wrap.
  const std::string wrapping = dtype_bytes(dtype) > kWordBytes ? "(u64)" : "(u32)";
  switch (op) {
    case ElementOp::add:
    case ElementOp::subtract:
    case ElementOp::multiply:
    case ElementOp::shift_left:
      return std::string(wrapping).append(operator_spelling(op));
    case ElementOp::negative:
      return fmt::format("0 - {}{{0}}", wrapping);
    case ElementOp::abs:
      return is_signed_integer(dtype) ? fmt::format("{{0}} < 0 ? 0 - {}{{0}} : {{0}}", wrapping)
                                      : "{0}";
    case ElementOp::invert:
      return dtype == boolean ? "!{0}" : "~{0}";
    case ElementOp::fmod:
      return "{0} % {1}";
    case ElementOp::maximum:
      return "{0} > {1} ? {0} : {1}";
    case ElementOp::minimum:
      return "{0} < {1} ? {0} : {1}";
    default:
      ensure(!operator_spelling(op).empty(), "an integer operation has no spelling");
      return std::string(operator_spelling(op));
  }
}

std::string bitcast_spelling(DType from, DType to) {
  if (from == to || is_float(from) == is_float(to) || dtype_bytes(to) < kWordBytes) {
    return "{0}";
  }
  return fmt::format("as_{}({{0}})", dtype_name(is_float(to) ? to : unsigned_of(to)));
}

std::string spelling_of(Writer& writer, ElementOp op, DType from, DType to) {
  if (op == ElementOp::cast) {
    return to == boolean ? "{0} != 0" : "{0}";
  }
  if (op == ElementOp::bitcast) {
    return bitcast_spelling(from, to);
  }
  return is_float(from) ? float_spelling(writer, op, from) : integer_spelling(op, from);
}

Lanes print_lanewise(Writer& writer, std::string_view spelling,
                     std::span<const Operand* const> operands, DType dtype) {
  const std::size_t count = operands.back()->lanes.size();
  const bool uniform = std::ranges::all_of(operands, &Operand::uniform);
  Lanes result;
  for (std::size_t lane = 0; lane < (uniform ? 1 : count); ++lane) {
    std::array<std::string, 3> texts;
    for (std::size_t number = 0; number < operands.size(); ++number) {
      texts[number] = operands[number]->expression(lane);
    }
    const std::string value = fmt::format(fmt::runtime(spelling), texts[0], texts[1], texts[2]);
    result.push_back({writer.define(dtype_name(dtype), value)});
  }
  result.resize(count, Lane(result.front()));
  return result;
}

void require_conversions(Writer& writer, DType small_float) {
  writer.require(small_float == f16 ? Section::f16 : Section::bf16);
}

Lanes print_widening(Writer& writer, const Operand& operand) {
  require_conversions(writer, operand.dtype);
  Lanes result;
  for (const Lane& lane : operand.lanes) {
    result.push_back({writer.define("f32", fmt::format("{}_{}({})", lane.shift > 0 ? "high" : "low",
                                                       dtype_name(operand.dtype), lane.text))});
  }
  return result;
}

Lanes print_narrowing(Writer& writer, const Operand& operand, DType dtype) {
  require_conversions(writer, dtype);
  const std::size_t count = operand.lanes.size();
  std::vector<std::string> words;
  for (std::size_t lane = 0; lane < count; lane += 2) {
    const std::string high = lane + 1 < count ? operand.expression(lane + 1) : "0";
    words.push_back(writer.define(
        "u32", fmt::format("pack_{}({}, {})", dtype_name(dtype), operand.expression(lane), high)));
  }
  return unpack(words, dtype, static_cast<int>(count));
}

/// A `where` that chooses whole words, and so leaves them packed.
Lanes print_word_choice(Writer& writer, const Operand& condition, const Operand& a,
                        const Operand& b) {
  std::vector<std::string> words = pack(a.lanes, a.dtype);
  const std::vector<std::string> others = pack(b.lanes, b.dtype);
  for (std::size_t word = 0; word < words.size(); ++word) {
    words[word] = writer.define(
        "u32", fmt::format("{} ? {} : {}", condition.expression(), words[word], others[word]));
  }
  return unpack(words, a.dtype, static_cast<int>(a.lanes.size()));
}

}  // namespace

bool Operand::uniform() const {
  return std::ranges::all_of(lanes, [&](const Lane& lane) { return lane == lanes.front(); });
}

bool Operand::narrow_vector() const {
  return lanes.size() > 1 && dtype != boolean && dtype_bytes(dtype) < kWordBytes;
}

Lanes print_element(Writer& writer, ElementOp op, std::span<const Operand* const> operands,
                    DType dtype) {
  const Operand& last = *operands.back();
  if (op == ElementOp::cast && is_small_float(last.dtype) && dtype == f32) {
    return print_widening(writer, last);
  }
  if (op == ElementOp::cast && is_small_float(dtype) && last.dtype == f32) {
    return print_narrowing(writer, last, dtype);
  }
  if (op == ElementOp::bitcast && std::ranges::all_of(last.lanes, &Lane::packed)) {
    return last.lanes;
  }
  if (op == ElementOp::where && last.narrow_vector() && operands[0]->uniform()) {
    return print_word_choice(writer, *operands[0], *operands[1], last);
  }
  return print_lanewise(writer, spelling_of(writer, op, last.dtype, dtype), operands, dtype);
}

}  // namespace kiln::codegen::gpu
