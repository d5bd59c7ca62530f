#include "ops/promotion.hpp"

#include <array>
#include <optional>

#include "ops/call.hpp"
#include "ops/nodes.hpp"
#include "ops/number.hpp"

namespace kiln::ops {
namespace {

enum Standing : std::uint8_t { kNumber, kRankZero, kTensor };

Standing standing_of(const Expr& x) {
  if (is_number(x)) {
    return kNumber;
  }
  return x.rank() == 0 ? kRankZero : kTensor;
}

// bool < integers < floats.
int kind_of(DType dtype) {
  return (dtype != boolean ? 1 : 0) + (is_float(dtype) ? 1 : 0);
}

bool mixes_only_by_cast(DType dtype) {
  return (dtype >= u16 && dtype <= u64) || dtype == f8e4m3 || dtype == f8e5m2;
}

[[noreturn]] void reject_mix(DType a, DType b) {
  reject(ErrorKind::dtype, "{} and {} mix only by a cast: use astype", dtype_name(a),
         dtype_name(b));
}

// The weaker dtype counts only if it is of a higher kind.
DType promote_weak(DType strong, DType weak) {
  if (kind_of(weak) <= kind_of(strong)) {
    return strong;
  }
  if (mixes_only_by_cast(weak)) {
    reject_mix(strong, weak);
  }
  return weak;
}

}  // namespace

DType promote(DType a, DType b) {
  if (a == b) {
    return a;
  }
  if (mixes_only_by_cast(a) || mixes_only_by_cast(b)) {
    reject_mix(a, b);
  }
  if (kind_of(a) != kind_of(b)) {
    return kind_of(a) > kind_of(b) ? a : b;
  }
  if (dtype_bits(a) == dtype_bits(b)) {
    return is_float(a) ? f32 : i16;  // f16 with bf16, or i8 with u8.
  }
  return dtype_bits(a) > dtype_bits(b) ? a : b;
}

DType common_dtype(const std::vector<Expr>& operands) {
  std::array<std::optional<DType>, kTensor + 1> by_standing;
  for (const Expr& operand : operands) {
    std::optional<DType>& seen = by_standing.at(standing_of(operand));
    const DType dtype = arithmetic_dtype(operand);
    seen = promote(seen.value_or(dtype), dtype);
  }
  std::optional<DType> common;
  for (const std::optional<DType>& stronger : by_standing) {
    if (stronger) {
      common = promote_weak(*stronger, common.value_or(*stronger));
    }
  }
  return common.value_or(f32);
}

DType arithmetic_dtype(const Expr& x) {
  if (x.dtype() == i4) {
    reject(ErrorKind::dtype, "i4 is only for storage: cast it with astype first");
  }
  return x.dtype();
}

Expr widened(const Expr& x) {
  return cast(x, working_dtype(float_dtype(arithmetic_dtype(x))));
}

Expr adopted(const Expr& value, const Expr& x) {
  if (common_dtype({x, value}) != x.dtype()) {
    reject(ErrorKind::dtype, "{} does not fit in {}: use astype", dtype_name(value.dtype()),
           dtype_name(x.dtype()));
  }
  return cast(value, x.dtype());
}

}  // namespace kiln::ops
