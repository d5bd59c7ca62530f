#include "codegen/llvm_source/term.hpp"

#include <utility>
#include <vector>

#include "base/dtype.hpp"
#include "base/error.hpp"

namespace kiln::codegen::llvm_source {
namespace {

/// An instruction's name for each class of dtype. bool counts as unsigned.
struct Spelling {
  std::string_view real;
  std::string_view signed_integer;
  std::string_view unsigned_integer = signed_integer;

  std::string_view of(DType dtype) const {
    if (is_float(dtype)) {
      return real;
    }
    return is_signed_integer(dtype) ? signed_integer : unsigned_integer;
  }
};

std::pair<Term, Term> unify(const Operand& a, const Operand& b) {
  const Term* model = a.term() != nullptr ? a.term() : b.term();
  ensure(model != nullptr, "one of two operands is a term");
  return {a.like(*model), b.like(*model)};
}

Term binary(const Spelling& spelling, const Operand& a, const Operand& b) {
  const auto [left, right] = unify(a, b);
  return left.function->term(left.type, "{} {}, {}", spelling.of(left.type.dtype), left.typed(),
                             right.name);
}

Term compare(const Spelling& spelling, const Operand& a, const Operand& b) {
  Term result = binary(spelling, a, b);
  result.type.dtype = boolean;
  return result;
}

Term change_type(std::string_view instruction, const Term& x, DType to) {
  const Type type{to, x.type.lanes};
  if (type_name(type) == type_name(x.type)) {
    return {x.function, type, x.name};
  }
  return x.function->term(type, "{} {} to {}", instruction, x.typed(), type_name(type));
}

std::string_view conversion(DType from, DType to) {
  const bool narrows = dtype_bits(to) < dtype_bits(from);
  if (is_float(from)) {
    return Spelling{narrows ? "fptrunc" : "fpext", "fptosi", "fptoui"}.of(to);
  }
  if (is_float(to)) {
    return is_signed_integer(from) ? "sitofp" : "uitofp";
  }
  if (narrows) {
    return "trunc";
  }
  return is_signed_integer(from) ? "sext" : "zext";
}

}  // namespace

Term Operand::like(const Term& model) const {
  if (const Term* own = term()) {
    return *own;
  }
  const DType dtype = model.type.dtype;
  const double* real = std::get_if<double>(&value_);
  return model.function->constant(real != nullptr
                                      ? Scalar::from_double(dtype, *real)
                                      : Scalar::from_integer(dtype, std::get<std::int64_t>(value_)),
                                  model.type.lanes);
}

Term operator+(const Operand& a, const Operand& b) {
  return binary({"fadd", "add"}, a, b);
}

Term operator-(const Operand& a, const Operand& b) {
  return binary({"fsub", "sub"}, a, b);
}

Term operator*(const Operand& a, const Operand& b) {
  return binary({"fmul", "mul"}, a, b);
}

Term operator/(const Operand& a, const Operand& b) {
  return binary({"fdiv", "sdiv", "udiv"}, a, b);
}

Term operator%(const Operand& a, const Operand& b) {
  return binary({"frem", "srem", "urem"}, a, b);
}

Term operator&(const Operand& a, const Operand& b) {
  return binary({{}, "and"}, a, b);
}

Term operator|(const Operand& a, const Operand& b) {
  return binary({{}, "or"}, a, b);
}

Term operator^(const Operand& a, const Operand& b) {
  return binary({{}, "xor"}, a, b);
}

Term operator<<(const Operand& a, const Operand& b) {
  return binary({{}, "shl"}, a, b);
}

Term operator>>(const Operand& a, const Operand& b) {
  return binary({{}, "ashr", "lshr"}, a, b);
}

Term operator-(const Term& a) {
  return is_float(a.type.dtype) ? a.function->term(a.type, "fneg {}", a.typed()) : 0 - a;
}

Term less(const Operand& a, const Operand& b) {
  return compare({"fcmp olt", "icmp slt", "icmp ult"}, a, b);
}

Term less_equal(const Operand& a, const Operand& b) {
  return compare({"fcmp ole", "icmp sle", "icmp ule"}, a, b);
}

Term equal(const Operand& a, const Operand& b) {
  return compare({"fcmp oeq", "icmp eq"}, a, b);
}

Term not_equal(const Operand& a, const Operand& b) {
  return compare({"fcmp une", "icmp ne"}, a, b);
}

Term is_nan(const Term& x) {
  return not_equal(x, x);
}

Term select(const Term& condition, const Operand& a, const Operand& b) {
  const auto [chosen, other] = unify(a, b);
  return condition.function->term(chosen.type, "select {}, {}, {}", condition.typed(),
                                  chosen.typed(), other.typed());
}

Term at_most(const Term& x, const Operand& bound) {
  return select(less(bound, x), bound, x);
}

Term at_least(const Term& x, const Operand& bound) {
  return select(less(x, bound), bound, x);
}

Term intrinsic(std::string_view name, std::initializer_list<Term> arguments) {
  const Term& first = *arguments.begin();
  return first.function->call(first.type, fmt::format("llvm.{}.{}", name, type_suffix(first.type)),
                              arguments);
}

Term convert(const Term& x, DType to) {
  if (to == boolean) {
    return not_equal(x, 0);
  }
  return change_type(conversion(x.type.dtype, to), x, to);
}

Term reinterpret(const Term& x, DType to) {
  return change_type("bitcast", x, to);
}

Term bits_of(const Term& x) {
  return reinterpret(x, unsigned_of(x.type.dtype));
}

Term splat(const Term& x, int lanes) {
  if (x.type.lanes == lanes) {
    return x;
  }
  const Type type{x.type.dtype, lanes};
  const Term first =
      x.function->term(type, "insertelement {} poison, {}, i32 0", type_name(type), x.typed());
  return x.function->term(type, "shufflevector {}, {} poison, <{} x i32> zeroinitializer",
                          first.typed(), type_name(type), lanes);
}

Term lane_of(const Term& x, int lane) {
  if (x.type.lanes == 1) {
    return x;
  }
  return x.function->term({x.type.dtype}, "extractelement {}, i32 {}", x.typed(), lane);
}

Term compose(std::span<const Term> lanes) {
  if (lanes.size() == 1) {
    return lanes[0];
  }
  Function& function = *lanes[0].function;
  Term vector{&function, {lanes[0].type.dtype, static_cast<int>(lanes.size())}, "poison"};
  for (std::size_t lane = 0; lane < lanes.size(); ++lane) {
    vector = function.term(vector.type, "insertelement {}, {}, i32 {}", vector.typed(),
                           lanes[lane].typed(), lane);
  }
  return vector;
}

Term any_lane(const Term& condition) {
  if (condition.type.lanes == 1) {
    return condition;
  }
  return condition.function->call({boolean}, "llvm.vector.reduce.or." + type_suffix(condition.type),
                                  std::span(&condition, 1));
}

Term library_call(std::string_view name, std::span<const Term> arguments) {
  const Type type = arguments[0].type;
  const std::string callee = fmt::format("{}{}", name, type.dtype == f32 ? "f" : "");
  std::vector<Term> results;
  for (int lane = 0; lane < type.lanes; ++lane) {
    std::vector<Term> scalars;
    for (const Term& argument : arguments) {
      scalars.push_back(lane_of(argument, lane));
    }
    results.push_back(arguments[0].function->call({type.dtype}, callee, scalars));
  }
  return compose(results);
}

}  // namespace kiln::codegen::llvm_source
