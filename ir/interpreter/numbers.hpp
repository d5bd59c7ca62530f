// The C++ types that the interpreter computes in, and loops over arrays of them.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <span>

#include "base/dtype.hpp"
#include "ir/interpreter/host_array.hpp"

namespace kiln::ir {

/// Calls `visit` with a zero of the type that `dtype` is computed in.
template <class Visit>
auto with_number_type(DType dtype, Visit visit) {
  if (is_float(dtype)) {
    return dtype == f64 ? visit(double{}) : visit(float{});
  }
  return dtype == u64 ? visit(std::uint64_t{}) : visit(std::int64_t{});
}

/// A float with more precision than `Real`, so that rounding to `Real` is the only error of note.
template <std::floating_point Real>
using Wider = std::conditional_t<std::is_same_v<Real, float>, double, long double>;

/// Orders all but NaN, with -0.0 before 0.0.
template <class Number>
bool comes_before(Number a, Number b) {
  return a < b || (a == b && std::signbit(a) && !std::signbit(b));
}

template <class Number>
Number maximum_of(Number a, Number b) {
  return std::isnan(b) || comes_before(a, b) ? b : a;
}

template <class Number>
Number minimum_of(Number a, Number b) {
  return std::isnan(b) || comes_before(b, a) ? b : a;
}

/// Arrays are widened a block at a time, which stays in the processor's cache.
inline constexpr std::int64_t kBlockSize = 512;

/// Sets each element of `result` to `function` of the operands' elements, read as `Number`.
/// It may be one of them.
template <class Number, class Function, std::same_as<HostArray>... Arrays>
void transform_elements(HostArray& result, Function function, const Arrays&... operands) {
  using Result = decltype(function((static_cast<void>(operands), Number{})...));
  using Stored = std::conditional_t<std::is_same_v<Result, bool>, std::int64_t, Result>;
  const std::int64_t size = result.size();
  for (std::int64_t first = 0; first < size; first += kBlockSize) {
    const std::int64_t count = std::min(kBlockSize, size - first);
    const auto block_of = [&](const HostArray& operand) {
      std::array<Number, kBlockSize> block;
      operand.load<Number>(first, std::span(block).first(count));
      return block;
    };
    std::array<Stored, kBlockSize> results;
    [&](const auto&... blocks) {
      for (std::int64_t i = 0; i < count; ++i) {
        results[i] = function(blocks[i]...);
      }
    }(block_of(operands)...);
    result.store<Stored>(first, std::span(results).first(count));
  }
}

}  // namespace kiln::ir
