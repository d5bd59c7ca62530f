#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/scalar.hpp"

namespace kiln::runtime {

/// As NumPy shows a number by itself: a float has the fewest digits that tell it from its
/// neighbours.
std::string scalar_text(Scalar value);

/// As NumPy shows an array's elements, which are of one dtype: all of one width and notation, with
/// their points in line.
std::vector<std::string> aligned_texts(std::span<const Scalar> values);

}  // namespace kiln::runtime
