#pragma once

#include "codegen/program/assumptions.hpp"
#include "ir/domain.hpp"

namespace kiln::codegen {

/// Goes through some axes in row-major order, a vector at a time. Vectors stay within the last axis
/// if its extent allows. If not they run across its ends, and fewer than a vector of elements are
/// left over after the last one.
class Walk {
 public:
  Walk(Assumptions& assumptions, const ir::Axes& axes, int lanes);

  int lanes() const { return lanes_; }
  const ir::Index& size() const { return size_; }
  const ir::Index& whole_vectors() const { return whole_vectors_; }

  /// Whether the last axis is a whole number of vectors.
  bool is_even() const { return is_even_; }

  /// The position of `lane` in vector number `vector`.
  ir::Indices at_vector(const ir::Index& vector, const ir::Index& lane) const;
  ir::Indices at_element(const ir::Index& element) const;

 private:
  ir::Indices extents_;
  ir::Indices vector_extents_;
  int lanes_;
  bool is_even_;
  ir::Index size_;
  ir::Index whole_vectors_;
};

/// A position in the rows, followed by one in the columns.
ir::Indices concatenated(ir::Indices first, const ir::Indices& second);

}  // namespace kiln::codegen
