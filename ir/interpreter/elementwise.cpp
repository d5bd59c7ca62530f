#include <cmath>
#include <utility>

#include "base/arithmetic.hpp"
#include "ir/interpreter/numbers.hpp"
#include "ir/interpreter/primitives.hpp"

namespace kiln::ir {
namespace {

using enum ElementOp;

template <std::floating_point Real>
Real float_mod(Real a, Real b) {
  const Real rest = std::fmod(a, b);
  if (rest == 0) {
    return std::copysign(Real{0}, b);
  }
  return (rest < 0) != (b < 0) ? rest + b : rest;
}

/// The whole quotient that goes with float_mod. `floor(a / b)` can be one more: 1 // 0.1 is 9.
template <std::floating_point Real>
Real float_floor_divide(Real a, Real b) {
  if (b == 0) {
    return a / b;
  }
  const Real rest = std::fmod(a, b);
  Real quotient = (a - rest) / b;
  if (rest != 0 && (rest < 0) != (b < 0)) {
    quotient -= 1;
  }
  if (quotient == 0) {
    return std::copysign(Real{0}, a / b);
  }
  const Real whole = std::floor(quotient);
  return quotient - whole > Real{0.5} ? whole + 1 : whole;
}

template <std::floating_point Wide>
using Function = Wide (*)(Wide);

/// The functions of one operand that need not be exactly rounded.
template <std::floating_point Wide>
Function<Wide> approximate_function(ElementOp op) {
  switch (op) {
    case rsqrt:
      return [](Wide x) { return 1 / std::sqrt(x); };
    case exp:
      return [](Wide x) { return std::exp(x); };
    case exp2:
    case fast_exp2:
      return [](Wide x) { return std::exp2(x); };
    case expm1:
      return [](Wide x) { return std::expm1(x); };
    case log:
      return [](Wide x) { return std::log(x); };
    case log2:
      return [](Wide x) { return std::log2(x); };
    case log10:
      return [](Wide x) { return std::log10(x); };
    case log1p:
      return [](Wide x) { return std::log1p(x); };
    case sin:
      return [](Wide x) { return std::sin(x); };
    case cos:
      return [](Wide x) { return std::cos(x); };
    case tan:
      return [](Wide x) { return std::tan(x); };
    case arcsin:
      return [](Wide x) { return std::asin(x); };
    case arccos:
      return [](Wide x) { return std::acos(x); };
    case arctan:
      return [](Wide x) { return std::atan(x); };
    case sinh:
      return [](Wide x) { return std::sinh(x); };
    case cosh:
      return [](Wide x) { return std::cosh(x); };
    case tanh:
      return [](Wide x) { return std::tanh(x); };
    case arcsinh:
      return [](Wide x) { return std::asinh(x); };
    case arccosh:
      return [](Wide x) { return std::acosh(x); };
    case arctanh:
      return [](Wide x) { return std::atanh(x); };
    case erf:
      return [](Wide x) { return std::erf(x); };
    case fast_reciprocal:
      return [](Wide x) { return 1 / x; };
    default:
      internal_error("the interpreter has no such operation on floats");
  }
}

template <std::integral Integer>
std::uint64_t integer_power(Integer base, Integer exponent) {
  if (std::cmp_less(exponent, 0) && base != 1 && !std::cmp_equal(base, -1)) {
    return 0;
  }
  std::uint64_t result = 1;
  auto factor = static_cast<std::uint64_t>(base);
  for (auto bits = static_cast<std::uint64_t>(exponent); bits != 0; bits >>= 1) {
    if ((bits & 1) != 0) {
      result *= factor;
    }
    factor *= factor;
  }
  return result;
}

/// Applies one operation to operands whose dtype is computed in `Number`.
template <class Number>
class Mapper {
 public:
  Mapper(HostArray& result, HostOperands operands) : result_(result), operands_(operands) {}

  void apply(ElementOp op) {
    switch (op) {
      case maximum:
        return binary([](Number a, Number b) { return maximum_of(a, b); });
      case minimum:
        return binary([](Number a, Number b) { return minimum_of(a, b); });
      case equal:
        return binary([](Number a, Number b) { return a == b; });
      case not_equal:
        return binary([](Number a, Number b) { return a != b; });
      case less:
        return binary([](Number a, Number b) { return a < b; });
      case less_equal:
        return binary([](Number a, Number b) { return a <= b; });
      default:
        return apply_arithmetic(op);
    }
  }

 private:
  void unary(auto function) { transform_elements<Number>(result_, function, *operands_[0]); }

  void binary(auto function) {
    transform_elements<Number>(result_, function, *operands_[0], *operands_[1]);
  }

  void apply_arithmetic(ElementOp op)
    requires std::floating_point<Number>
  {
    using Wide = Wider<Number>;
    switch (op) {
      case negative:
        return unary([](Number x) { return -x; });
      case abs:
        return unary([](Number x) { return std::abs(x); });
      case floor:
        return unary([](Number x) { return std::floor(x); });
      case ceil:
        return unary([](Number x) { return std::ceil(x); });
      case round:
        return unary([](Number x) { return std::nearbyint(x); });
      case sqrt:
        return unary([](Number x) { return std::sqrt(x); });
      case add:
        return binary([](Number a, Number b) { return a + b; });
      case subtract:
        return binary([](Number a, Number b) { return a - b; });
      case multiply:
        return binary([](Number a, Number b) { return a * b; });
      case divide:
        return binary([](Number a, Number b) { return a / b; });
      case floor_divide:
        return binary([](Number a, Number b) { return float_floor_divide(a, b); });
      case mod:
        return binary([](Number a, Number b) { return float_mod(a, b); });
      case fmod:
        return binary([](Number a, Number b) { return std::fmod(a, b); });
      case power:
        // The C library's long double pow(-inf, -2^63) is wrong.
        return binary([](Wide a, Wide b) {
          return static_cast<Number>(std::isinf(a)
                                         ? std::pow(static_cast<double>(a), static_cast<double>(b))
                                         : std::pow(a, b));
        });
      case arctan2:
        return binary([](Wide a, Wide b) { return static_cast<Number>(std::atan2(a, b)); });
      case fma:
        return transform_elements<Number>(
            result_, [](Number a, Number b, Number c) { return std::fma(a, b, c); }, *operands_[0],
            *operands_[1], *operands_[2]);
      default:
        return unary([function = approximate_function<Wide>(op)](Wide x) {
          return static_cast<Number>(function(x));
        });
    }
  }

  // What may overflow is done in unsigned 64-bit arithmetic, and wraps to the dtype when stored.
  void apply_arithmetic(ElementOp op)
    requires std::integral<Number>
  {
    using Bits = std::uint64_t;
    const auto width = static_cast<Bits>(dtype_bits(result_.dtype));
    switch (op) {
      case negative:
        return unary([](Bits x) { return 0 - x; });
      case abs:
        return unary([](Number x) { return std::cmp_less(x, 0) ? 0 - Bits(x) : Bits(x); });
      case invert:
        return unary([ones = result_.dtype == boolean ? 1 : ~Bits{0}](Bits x) { return x ^ ones; });
      case add:
        return binary([](Bits a, Bits b) { return a + b; });
      case subtract:
        return binary([](Bits a, Bits b) { return a - b; });
      case multiply:
        return binary([](Bits a, Bits b) { return a * b; });
      case power:
        return binary([](Number a, Number b) { return integer_power(a, b); });
      case bit_and:
        return binary([](Bits a, Bits b) { return a & b; });
      case bit_or:
        return binary([](Bits a, Bits b) { return a | b; });
      case bit_xor:
        return binary([](Bits a, Bits b) { return a ^ b; });
      case shift_left:
        return binary([=](Bits a, Bits count) { return count < width ? a << count : 0; });
      case shift_right:
        return binary(
            [=](Number a, Bits count) { return count < width ? a >> count : a >> 63 >> 1; });
      default:
        return apply_division(op);
    }
  }

  void apply_division(ElementOp op) {
    ensure(op == floor_divide || op == mod || op == fmod,
           "the interpreter has no such operation on integers");
    if constexpr (std::is_unsigned_v<Number>) {
      if (op == floor_divide) {
        return binary([](Number a, Number b) { return b == 0 ? 0 : a / b; });
      }
      return binary([](Number a, Number b) { return b == 0 ? 0 : a % b; });
    } else {
      if (op == fmod) {
        return binary([](Number a, Number b) { return b == 0 || b == -1 ? 0 : a % b; });
      }
      if (op == mod) {
        return binary([](Number a, Number b) { return kiln::floor_mod(a, b); });
      }
      return binary([](Number a, Number b) { return kiln::floor_div(a, b); });
    }
  }

  HostArray& result_;
  HostOperands operands_;
};

Scalar element_of(const HostArray& operand, std::int64_t offset) {
  return operand.get(operand.shape.empty() ? 0 : offset);
}

void fill_with(HostArray& result, auto element_at) {
  const std::int64_t size = result.size();
  for (std::int64_t offset = 0; offset < size; ++offset) {
    result.set(offset, element_at(offset));
  }
}

}  // namespace

HostArray map_elements(ElementOp op, DType dtype, const Sizes& shape, HostOperands operands) {
  HostArray result = HostArray::zeros(dtype, shape);
  const HostArray& first = *operands.front();
  if (op == cast && is_float(dtype) && is_float(first.dtype) && dtype != first.dtype) {
    transform_elements<double>(result, [](double x) { return x; }, first);
  } else if (op == cast) {
    fill_with(result, [&](std::int64_t i) { return element_of(first, i); });
  } else if (op == bitcast) {
    fill_with(result, [&](std::int64_t i) { return Scalar{dtype, element_of(first, i).bits}; });
  } else if (op == where) {
    fill_with(result, [&](std::int64_t i) {
      return element_of(*operands[element_of(first, i).bits != 0 ? 1 : 2], i);
    });
  } else {
    with_number_type(first.dtype,
                     [&]<class Number>(Number) { Mapper<Number>(result, operands).apply(op); });
  }
  return result;
}

}  // namespace kiln::ir
