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

struct ElementOpInfo {
  std::string_view name;
  int arity;
  Operands operands;
  int cost;
};

// In the order of the enumeration.
constexpr std::array<ElementOpInfo, kElementOpCount> kElementOps = {{
    {"cast", 1, kAny, 1},
    {"bitcast", 1, kNumber, 0},
    {"negative", 1, kNumber, 1},
    {"abs", 1, kNumber, 1},
    {"invert", 1, kBits, 1},
    {"floor", 1, kFloat, 1},
    {"ceil", 1, kFloat, 1},
    {"round", 1, kFloat, 1},
    {"sqrt", 1, kFloat, 8},
    {"rsqrt", 1, kFloat, 4},
    {"exp", 1, kFloat, 8},
    {"exp2", 1, kFloat, 4},
    {"expm1", 1, kFloat, 20},
    {"log", 1, kFloat, 20},
    {"log2", 1, kFloat, 20},
    {"log10", 1, kFloat, 20},
    {"log1p", 1, kFloat, 24},
    {"sin", 1, kFloat, 40},
    {"cos", 1, kFloat, 40},
    {"tan", 1, kFloat, 40},
    {"arcsin", 1, kFloat, 24},
    {"arccos", 1, kFloat, 24},
    {"arctan", 1, kFloat, 20},
    {"sinh", 1, kFloat, 24},
    {"cosh", 1, kFloat, 16},
    {"tanh", 1, kFloat, 16},
    {"arcsinh", 1, kFloat, 40},
    {"arccosh", 1, kFloat, 40},
    {"arctanh", 1, kFloat, 32},
    {"erf", 1, kFloat, 24},
    {"fast_exp2", 1, kSingle, 2},
    {"fast_reciprocal", 1, kSingle, 2},
    {"add", 2, kNumber, 1},
    {"subtract", 2, kNumber, 1},
    {"multiply", 2, kNumber, 1},
    {"divide", 2, kFloat, 8},
    {"floor_divide", 2, kNumber, 40},
    {"mod", 2, kNumber, 40},
    {"fmod", 2, kNumber, 40},
    {"power", 2, kNumber, 64},
    {"arctan2", 2, kFloat, 40},
    {"maximum", 2, kNumber, 1},
    {"minimum", 2, kNumber, 1},
    {"bit_and", 2, kBits, 1},
    {"bit_or", 2, kBits, 1},
    {"bit_xor", 2, kBits, 1},
    {"shift_left", 2, kInteger, 1},
    {"shift_right", 2, kInteger, 1},
    {"equal", 2, kOrdered, 1},
    {"not_equal", 2, kOrdered, 1},
    {"less", 2, kNumber, 1},
    {"less_equal", 2, kNumber, 1},
    {"where", 3, kOrdered, 1},
    {"fma", 3, kFloat, 1},
}};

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

int arity_of(ElementOp op) {
  return info_of(op).arity;
}

bool is_comparison(ElementOp op) {
  return op >= ElementOp::equal && op <= ElementOp::less_equal;
}

bool accepts(ElementOp op, DType dtype) {
  return (info_of(op).operands & class_of(dtype)) != 0;
}

int cost_of(ElementOp op) {
  return info_of(op).cost;
}

}  // namespace kiln::ir
