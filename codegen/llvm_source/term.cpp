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

void count(const Term& begin, const Term& end, const Operand& step,
           const std::function<void(const Term&)>& body) {
  Function& function = *begin.function;
  function.when(less(begin, end), [&] {
    const std::string before = function.current_block();
    const std::string loop = function.fresh_name("loop");
    function.run("br label %{}", loop);
    function.begin_block(loop);
    const Term counter = function.term(begin.type, "phi {} [{}, %{}], [%{}.next, %{}.latch]",
                                       type_name(begin.type), begin.name, before, loop, loop);
    body(counter);
    function.run("br label %{}.latch", loop);
    function.begin_block(loop + ".latch");
    const Term next{&function, begin.type, "%" + loop + ".next"};
    function.run("{} = add {} {}, {}", next.name,
                 is_signed_integer(begin.type.dtype) ? "nsw" : "nuw", counter.typed(),
                 step.like(begin).name);
    function.run("br {}, label %{}, label %{}.end", less(next, end).typed(), loop, loop);
    function.begin_block(loop + ".end");
  });
}

std::optional<Term> for_each_lane(std::span<const Term> operands, const LaneBody& body) {
  Function& function = *operands[0].function;
  const int lanes = operands[0].type.lanes;
  if (lanes == 1) {
    return body(operands);
  }
  // An array on the stack, in which a bool takes a byte.
  const auto array_of = [&](DType dtype) {
    const Type type = {dtype == boolean ? u8 : dtype, lanes};
    return Term{&function, type, function.allocate(type_name(type), 64)};
  };
  std::vector<Term> arrays;
  for (const Term& operand : operands) {
    arrays.push_back(array_of(operand.type.dtype));
    const Term stored = operand.type.dtype == boolean ? convert(operand, u8) : operand;
    function.run("store {}, ptr {}", stored.typed(), arrays.back().name);
  }
  std::optional<Term> results;
  const Term zero = function.constant({i64, 0});
  count(zero, Operand(lanes).like(zero), 1, [&](const Term& lane) {
    const auto place_in = [&](const Term& array) {
      return function.define("getelementptr {}, ptr {}, {}", type_name({array.type.dtype}),
                             array.name, lane.typed());
    };
    std::vector<Term> scalars;
    for (std::size_t number = 0; number < arrays.size(); ++number) {
      const Type type = {arrays[number].type.dtype};
      const Term scalar =
          function.term(type, "load {}, ptr {}", type_name(type), place_in(arrays[number]));
      scalars.push_back(operands[number].type.dtype == boolean ? convert(scalar, boolean) : scalar);
    }
    if (const std::optional<Term> result = body(scalars)) {
      results = array_of(result->type.dtype);
      function.run("store {}, ptr {}", result->typed(), place_in(*results));
    }
  });
  if (!results) {
    return std::nullopt;
  }
  return function.term(results->type, "load {}, ptr {}", type_name(results->type), results->name);
}

Term library_call(std::string_view name, std::span<const Term> arguments) {
  const DType dtype = arguments[0].type.dtype;
  const std::string callee = fmt::format("{}{}", name, dtype == f32 ? "f" : "");
  const auto call = [&](std::span<const Term> scalars) {
    return arguments[0].function->call({dtype}, callee, scalars);
  };
  return for_each_lane(arguments, call).value();
}

}  // namespace kiln::codegen::llvm_source
