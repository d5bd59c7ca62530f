// Checking the tensors of a BLAS call, and taking views of them.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>

#include "kiln/blas.hpp"

namespace kiln::blas {

enum class Use : std::uint8_t { read, written };

struct Declared {
  std::string_view name;
  const Tensor& tensor;
  std::string_view axes;  ///< A capital letter for each. Axes of one letter have one size.
  Use use = Use::read;
};

/// Throws unless the operands are as declared. Returns the stream to launch on.
Stream checked(std::string_view routine, std::initializer_list<Declared> operands,
               const OptionalStream& stream);

/// `count` elements along `axis`, from `start` on.
Tensor part_of(const Tensor& x, int axis, std::int64_t start, std::int64_t count,
               std::int64_t step = 1);

/// A vector as a matrix of one column. A matrix stays as it is.
Tensor as_matrix(const Tensor& x);

/// A matrix of one row or one column, as a vector.
Tensor as_vector(const Tensor& x);

/// Whether neighbours in a column lie closer together than those in a row.
bool is_column_major(const Tensor& matrix);

constexpr Triangle opposite(Triangle triangle) {
  return triangle == Triangle::lower ? Triangle::upper : Triangle::lower;
}

}  // namespace kiln::blas
