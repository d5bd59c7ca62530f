// The one comparison of a device's results with the interpreter's.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "ir/interpreter/interpreter.hpp"

namespace kiln::ir {

/// How one result compares.
struct Comparison {
  bool agrees = true;
  /// Whether the rules for numbers fix every bit of this result, NaN's payload aside.
  bool must_be_exact = true;
  std::int64_t mismatches = 0;
  /// The elements that may rightly be anything, such as the argmax of a near tie.
  std::int64_t undetermined = 0;
  /// The largest absolute difference between finite elements.
  double max_error = 0;
  /// One line for people, which names the worst element if any differs.
  std::string report;
};

/// Interprets `graph` on `inputs` and compares each of a device's `results` with what that gives.
///
/// What follows from exactly rounded operations alone must match bit for bit. For the rest, each
/// element has its own bound: the error that the rules for numbers allow each operation, carried
/// through the graph. NaN and infinity must be in the same places.
///
/// `fast_math` is whether the results were compiled with it.
std::vector<Comparison> compare_with_interpreter(const Graph& graph,
                                                 std::span<const HostArray> inputs,
                                                 std::span<const HostArray> results,
                                                 bool fast_math = false);

/// Compares bit for bit, but that any NaN matches any other.
Comparison compare_exactly(const HostArray& expected, const HostArray& actual);

}  // namespace kiln::ir
