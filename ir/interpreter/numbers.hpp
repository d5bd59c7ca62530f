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

/// Calls `visit(first, count, blocks...)` for each block of the `size` elements of the operands.
template <class Number, class Visit, std::same_as<HostArray>... Arrays>
void for_each_block(std::int64_t size, Visit visit, const Arrays&... operands) {
  for (std::int64_t first = 0; first < size; first += kBlockSize) {
    const std::int64_t count = std::min(kBlockSize, size - first);
    const auto block_of = [&](const HostArray& operand) {
      std::array<Number, kBlockSize> block;
      operand.load<Number>(first, std::span(block).first(count));
      return block;
    };
    visit(first, count, block_of(operands)...);
  }
}

/// Calls `visit(offset, elements...)` at each of `size` offsets.
template <class Number, class Visit, std::same_as<HostArray>... Arrays>
void for_each_element(std::int64_t size, Visit visit, const Arrays&... operands) {
  const auto visit_block = [&](std::int64_t first, std::int64_t count, const auto&... blocks) {
    for (std::int64_t i = 0; i < count; ++i) {
      visit(first + i, blocks[i]...);
    }
  };
  for_each_block<Number>(size, visit_block, operands...);
}

/// Sets each element of `result`, which may be an operand, to `function` of the operands' elements.
template <class Number, class Function, std::same_as<HostArray>... Arrays>
void transform_elements(HostArray& result, Function function, const Arrays&... operands) {
  const auto transform_block = [&](std::int64_t first, std::int64_t count, const auto&... blocks) {
    using Result = decltype(function(blocks[0]...));
    using Stored = std::conditional_t<std::is_same_v<Result, bool>, std::int64_t, Result>;
    std::array<Stored, kBlockSize> results;
    for (std::int64_t i = 0; i < count; ++i) {
      results[i] = function(blocks[i]...);
    }
    result.store<Stored>(first, std::span(results).first(count));
  };
  for_each_block<Number>(result.size(), transform_block, operands...);
}

}  // namespace kiln::ir
