#pragma once

#include <doctest/doctest.h>

#include <cstdint>
#include <string>
#include <vector>

#include "kiln/kiln.hpp"
#include "tests/support/device.hpp"

namespace kiln::test {

using Numbers = std::vector<double>;

/// Random whole numbers, on which sums and products are exact.
Tensor whole_numbers(const Shape& shape, DType dtype = f32);

Tensor tensor_of(const Numbers& values, DType dtype = f32);
Tensor poisoned(const Shape& shape, DType dtype = f32);

/// The elements in row-major order, once the device is idle.
Numbers values_of(const Tensor& tensor);

/// `formula` of each element of `a`, and that of `b` at the same place if it is given.
template <class Formula, class... Others>
Numbers each(const Formula& formula, const Tensor& a, const Others&... b) {
  Numbers results = values_of(a);
  [&](const auto&... others) {
    for (std::size_t i = 0; i < results.size(); ++i) {
      results[i] = formula(results[i], others[i % others.size()]...);
    }
  }(values_of(b)...);
  return results;
}

/// "KIND: message" of the error that `action` throws, such as "shape: ...", or else "no error".
template <class Action>
std::string error_of(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    const char* kind = error.kind() == ErrorKind::argument ? "argument: "
                       : error.kind() == ErrorKind::shape  ? "shape: "
                       : error.kind() == ErrorKind::dtype  ? "dtype: "
                                                           : "other: ";
    return kind + std::string(error.what());
  }
  return "no error";
}

/// What `action` adds to the process's statistics.
template <class Action>
Statistics counted(const Action& action) {
  const Statistics before = statistics();
  action();
  const Statistics after = statistics();
  return {.launches = after.launches - before.launches,
          .compiled = after.compiled - before.compiled,
          .cache_hits = after.cache_hits - before.cache_hits,
          .variants = after.variants - before.variants};
}

}  // namespace kiln::test
