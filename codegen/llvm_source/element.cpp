#include "codegen/llvm_source/element.hpp"

#include <optional>

#include "base/dtype.hpp"
#include "base/error.hpp"
#include "codegen/llvm_source/maths.hpp"
#include "codegen/llvm_source/term.hpp"

namespace kiln::codegen::llvm_source {
namespace {

using Op = ir::ElementOp;

/// What separates the exponent field of an f32 from that of the same f16, in place.
constexpr std::uint32_t kHalfRebias = (127 - 15) << 23;

/// Elsewhere LLVM would call the compiler's support library, which need not be loaded.
bool converts_halves(const Function& function) {
  return !function.is_x86() || function.has("+f16c");
}

std::string half_type(int lanes) {
  return lanes == 1 ? "half" : fmt::format("<{} x half>", lanes);
}

Term widen_f16(const Term& x) {
  Function& function = *x.function;
  if (converts_halves(function)) {
    const Type type{f32, x.type.lanes};
    const std::string half = half_type(type.lanes);
    const std::string value = function.define("bitcast {} to {}", x.typed(), half);
    return function.term(type, "fpext {} {} to {}", half, value, type_name(type));
  }
  const Term bits = convert(bits_of(x), i32);
  const Term magnitude = bits & 0x7fff;
  const Term subnormal = reinterpret(convert(magnitude, f32) * 0x1p-24, i32);
  const Term moved = magnitude << 13;
  const Term normal = select(less(magnitude, 0x7c00), moved + kHalfRebias, moved | 0x7f800000);
  const Term sign = (bits ^ magnitude) << 16;
  return reinterpret(select(less(magnitude, 0x400), subnormal, normal) | sign, f32);
}

/// Drops the low `count` bits, rounding to nearest even.
Term round_off(const Term& bits, int count) {
  return (bits + ((1 << (count - 1)) - 1) + ((bits >> count) & 1)) >> count;
}

Term narrow_to_f16(const Term& x) {
  Function& function = *x.function;
  if (converts_halves(function)) {
    const Type type{f16, x.type.lanes};
    const std::string half = half_type(type.lanes);
    const std::string value = function.define("fptrunc {} to {}", x.typed(), half);
    return function.term(type, "bitcast {} {} to {}", half, value, type_name(type));
  }
  const Term absolute = intrinsic("fabs", {x});
  const Term normal = at_most(round_off(bits_of(absolute) - kHalfRebias, 13), 0x7c00);
  // Floats just above one half are spaced as f16's subnormals are, so the addition rounds.
  const Term subnormal = bits_of(absolute + 0.5) & 0x7ff;
  const Term magnitude = select(less(absolute, 0x1p-14), subnormal, normal);
  const Term sign = (bits_of(x) >> 16) & 0x8000;
  return reinterpret(convert(select(is_nan(x), 0x7e00, magnitude) | sign, u16), f16);
}

Term narrow_to_bf16(const Term& x) {
  const Term quiet_nan = (bits_of(x) >> 16) | 0x40;
  return reinterpret(convert(select(is_nan(x), quiet_nan, round_off(bits_of(x), 16)), u16), bf16);
}

Term cast(const Term& x, DType to) {
  const DType from = x.type.dtype;
  if (from == to) {
    return x;
  }
  if (from == f16) {
    return widen_f16(x);
  }
  if (from == bf16) {
    return reinterpret(convert(bits_of(x), u32) << 16, f32);
  }
  if (to == f16) {
    return narrow_to_f16(x);
  }
  return to == bf16 ? narrow_to_bf16(x) : convert(x, to);
}

/// `at_least` and `at_most` favour their first operand when there is a NaN or two zeros, so asking
/// both ways round gives both operands in just those cases. Or-ing their bits then keeps the NaN,
/// and prefers -0.0.
Term extremum(const Term& a, const Term& b, bool largest) {
  const DType dtype = a.type.dtype;
  if (!is_float(dtype)) {
    const char sign = is_signed_integer(dtype) ? 's' : 'u';
    return intrinsic(fmt::format("{}{}", sign, largest ? "max" : "min"), {a, b});
  }
  if (!largest) {
    return reinterpret(bits_of(at_most(a, b)) | bits_of(at_most(b, a)), dtype);
  }
  const Term one_way = bits_of(at_least(a, b));
  const Term other_way = bits_of(at_least(b, a));
  const std::uint64_t sign_bit = std::uint64_t{1} << (dtype_bits(dtype) - 1);
  return reinterpret((one_way | other_way) ^ ((one_way ^ other_way) & sign_bit), dtype);
}

/// An f32 product is exact in f64. If the sum is not, it is moved to the neighbour with an odd last
/// bit, after which rounding a second time gives what rounding once would.
Term fma_by_doubles(const Term& a, const Term& b, const Term& c) {
  const Term product = convert(a, f64) * convert(b, f64);
  const Term addend = convert(c, f64);
  const Term sum = product + addend;
  const Term addend_used = sum - product;
  const Term error = (product - (sum - addend_used)) + (addend - addend_used);
  const Term toward_zero = bits_of(sum) - ((bits_of(sum) ^ bits_of(error)) >> 63);
  const Term inexact = less(0.0, intrinsic("fabs", {error}));
  return convert(select(inexact, reinterpret(toward_zero | 1, f64), sum), f32);
}

Term fma(const Term& a, const Term& b, const Term& c) {
  if (a.type.dtype == f32 && !a.function->has_fma()) {
    return fma_by_doubles(a, b, c);
  }
  return intrinsic("fma", {a, b, c});
}

Term absolute(const Term& x) {
  if (is_float(x.type.dtype)) {
    return intrinsic("fabs", {x});
  }
  return is_signed_integer(x.type.dtype) ? extremum(x, -x, true) : x;
}

std::optional<Term> unary(Op op, const Term& x, DType to) {
  switch (op) {
    case Op::cast:
      return cast(x, to);
    case Op::bitcast:
      return reinterpret(x, to);
    case Op::negative:
      return -x;
    case Op::abs:
      return absolute(x);
    case Op::invert:
      return x ^ -1;
    case Op::floor:
    case Op::ceil:
    case Op::sqrt:
      return intrinsic(ir::name_of(op), {x});
    case Op::round:
      return intrinsic("roundeven", {x});
    case Op::rsqrt:
      return 1.0 / intrinsic("sqrt", {x});
    case Op::fast_reciprocal:
      return 1.0 / x;
    default:
      return vector_function(op, x);
  }
}

std::optional<Term> binary(Op op, const Term& a, const Term& b) {
  switch (op) {
    case Op::add:
      return a + b;
    case Op::subtract:
      return a - b;
    case Op::multiply:
      return a * b;
    case Op::divide:
      return a / b;
    case Op::fmod:
      return a % b;
    case Op::maximum:
    case Op::minimum:
      return extremum(a, b, op == Op::maximum);
    case Op::bit_and:
      return a & b;
    case Op::bit_or:
      return a | b;
    case Op::bit_xor:
      return a ^ b;
    case Op::shift_left:
      return a << b;
    case Op::shift_right:
      return a >> b;
    case Op::equal:
      return equal(a, b);
    case Op::not_equal:
      return not_equal(a, b);
    case Op::less:
      return less(a, b);
    case Op::less_equal:
      return less_equal(a, b);
    default:
      return std::nullopt;
  }
}

}  // namespace

Term write_element(Op op, std::span<const Term> operands, DType to) {
  if (op == Op::where) {
    return select(operands[0], operands[1], operands[2]);
  }
  if (op == Op::fma) {
    return fma(operands[0], operands[1], operands[2]);
  }
  const std::optional<Term> result =
      operands.size() == 1 ? unary(op, operands[0], to) : binary(op, operands[0], operands[1]);
  if (result) {
    return *result;
  }
  ensure(is_float(to) && op != Op::floor_divide && op != Op::mod,
         "the builder has expanded what neither LLVM nor the C library has");
  Term called = library_call(ir::c_name_of(op), operands);
  if (op == Op::power) {  // The C library's is NaN here if the other operand is a signalling NaN.
    return select(equal(operands[0], 1.0) | equal(operands[1], 0.0), 1.0, called);
  }
  return called;
}

}  // namespace kiln::codegen::llvm_source
