#include "ir/element_op.hpp"

#include <array>

#include "base/dtype.hpp"

namespace kiln::ir {
namespace {

enum Operands : std::uint8_t {
  kBool = 1,
  kInteger = 2,
  kSingle = 4,
  kOtherFloat = 8,
  kPacked = 16,
  kFloat = kSingle | kOtherFloat,
  kNumber = kInteger | kFloat,
  kBits = kBool | kInteger,
  kOrdered = kBool | kNumber,
  kAny = kOrdered | kPacked,
};

enum Rounding : std::uint8_t { kExact, kClose };

struct ElementOpInfo {
  ElementOp op;
  std::string_view name;
  int arity;
  Operands operands;
  int cost;
  Rounding rounding;
  std::string_view c_name = name;
};

constexpr std::array<ElementOpInfo, kElementOpCount> kElementOps = {{
    {ElementOp::cast, "cast", 1, kAny, 1, kExact},
    {ElementOp::bitcast, "bitcast", 1, kNumber, 0, kExact},
    {ElementOp::negative, "negative", 1, kNumber, 1, kExact},
    {ElementOp::abs, "abs", 1, kNumber, 1, kExact, "fabs"},
    {ElementOp::invert, "invert", 1, kBits, 1, kExact},
    {ElementOp::floor, "floor", 1, kFloat, 1, kExact},
    {ElementOp::ceil, "ceil", 1, kFloat, 1, kExact},
    {ElementOp::round, "round", 1, kFloat, 1, kExact, "rint"},
    {ElementOp::sqrt, "sqrt", 1, kFloat, 8, kExact},
    {ElementOp::rsqrt, "rsqrt", 1, kFloat, 4, kClose},
    {ElementOp::exp, "exp", 1, kFloat, 8, kClose},
    {ElementOp::exp2, "exp2", 1, kFloat, 4, kClose},
    {ElementOp::expm1, "expm1", 1, kFloat, 20, kClose},
    {ElementOp::log, "log", 1, kFloat, 20, kClose},
    {ElementOp::log2, "log2", 1, kFloat, 20, kClose},
    {ElementOp::log10, "log10", 1, kFloat, 20, kClose},
    {ElementOp::log1p, "log1p", 1, kFloat, 24, kClose},
    {ElementOp::sin, "sin", 1, kFloat, 40, kClose},
    {ElementOp::cos, "cos", 1, kFloat, 40, kClose},
    {ElementOp::tan, "tan", 1, kFloat, 40, kClose},
    {ElementOp::arcsin, "arcsin", 1, kFloat, 24, kClose, "asin"},
    {ElementOp::arccos, "arccos", 1, kFloat, 24, kClose, "acos"},
    {ElementOp::arctan, "arctan", 1, kFloat, 20, kClose, "atan"},
    {ElementOp::sinh, "sinh", 1, kFloat, 24, kClose},
    {ElementOp::cosh, "cosh", 1, kFloat, 16, kClose},
    {ElementOp::tanh, "tanh", 1, kFloat, 16, kClose},
    {ElementOp::arcsinh, "arcsinh", 1, kFloat, 40, kClose, "asinh"},
    {ElementOp::arccosh, "arccosh", 1, kFloat, 40, kClose, "acosh"},
    {ElementOp::arctanh, "arctanh", 1, kFloat, 32, kClose, "atanh"},
    {ElementOp::erf, "erf", 1, kFloat, 24, kClose},
    {ElementOp::fast_exp2, "fast_exp2", 1, kSingle, 2, kClose},
    {ElementOp::fast_reciprocal, "fast_reciprocal", 1, kSingle, 2, kClose},
    {ElementOp::add, "add", 2, kNumber, 1, kExact},
    {ElementOp::subtract, "subtract", 2, kNumber, 1, kExact},
    {ElementOp::multiply, "multiply", 2, kNumber, 1, kExact},
    {ElementOp::divide, "divide", 2, kFloat, 8, kExact},
    {ElementOp::floor_divide, "floor_divide", 2, kNumber, 40, kExact},
    {ElementOp::mod, "mod", 2, kNumber, 40, kExact},
    {ElementOp::fmod, "fmod", 2, kNumber, 40, kExact},
    {ElementOp::power, "power", 2, kNumber, 64, kClose, "pow"},
    {ElementOp::arctan2, "arctan2", 2, kFloat, 40, kClose, "atan2"},
    {ElementOp::maximum, "maximum", 2, kNumber, 1, kExact},
    {ElementOp::minimum, "minimum", 2, kNumber, 1, kExact},
    {ElementOp::bit_and, "bit_and", 2, kBits, 1, kExact},
    {ElementOp::bit_or, "bit_or", 2, kBits, 1, kExact},
    {ElementOp::bit_xor, "bit_xor", 2, kBits, 1, kExact},
    {ElementOp::shift_left, "shift_left", 2, kInteger, 1, kExact},
    {ElementOp::shift_right, "shift_right", 2, kInteger, 1, kExact},
    {ElementOp::equal, "equal", 2, kOrdered, 1, kExact},
    {ElementOp::not_equal, "not_equal", 2, kOrdered, 1, kExact},
    {ElementOp::less, "less", 2, kNumber, 1, kExact},
    {ElementOp::less_equal, "less_equal", 2, kNumber, 1, kExact},
    {ElementOp::where, "where", 3, kOrdered, 1, kExact},
    {ElementOp::fma, "fma", 3, kFloat, 1, kExact},
}};

constexpr bool rows_are_in_order() {
  for (int number = 0; number < kElementOpCount; ++number) {
    if (kElementOps[number].op != static_cast<ElementOp>(number)) {
      return false;
    }
  }
  return true;
}

static_assert(rows_are_in_order(), "each ElementOp needs a row, in the order of the enumeration");

const ElementOpInfo& info_of(ElementOp op) {
  return kElementOps.at(static_cast<std::size_t>(op));
}

Operands class_of(DType dtype) {
  if (dtype == boolean) {
    return kBool;
  }
  if (dtype == i4) {
    return kPacked;
  }
  if (is_integer(dtype)) {
    return kInteger;
  }
  return dtype == f32 ? kSingle : kOtherFloat;
}

}  // namespace

std::string_view name_of(ElementOp op) {
  return info_of(op).name;
}

std::string_view c_name_of(ElementOp op) {
  return info_of(op).c_name;
}

bool is_exactly_rounded(ElementOp op) {
  return info_of(op).rounding == kExact;
}

int arity_of(ElementOp op) {
  return info_of(op).arity;
}

bool is_comparison(ElementOp op) {
  return op == ElementOp::equal || op == ElementOp::not_equal || op == ElementOp::less ||
         op == ElementOp::less_equal;
}

bool accepts(ElementOp op, DType dtype) {
  return (info_of(op).operands & class_of(dtype)) != 0;
}

int cost_of(ElementOp op) {
  return info_of(op).cost;
}

}  // namespace kiln::ir
