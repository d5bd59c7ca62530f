// What each primitive of graph.hpp does to dense arrays.
#pragma once

#include <span>
#include <vector>

#include "base/fault.hpp"
#include "ir/graph.hpp"
#include "ir/interpreter/host_array.hpp"

namespace kiln::ir {

using HostOperands = std::span<const HostArray* const>;

HostArray map_elements(ElementOp op, DType dtype, const Sizes& shape, HostOperands operands);

/// The elements at `offset` plus the dot product of each position in `shape` with `strides`.
HostArray copy_strided(const HostArray& source, const Sizes& shape, const Sizes& strides,
                       std::int64_t offset = 0);
/// The inverse: puts the elements of `source` at those places in `target`.
void write_strided(HostArray& target, const HostArray& source, const Sizes& strides,
                   std::int64_t offset);

HostArray transposed(const HostArray& source, const std::vector<int>& order);
HostArray broadcasted(const HostArray& source, const Sizes& shape);
HostArray concatenated(HostOperands pieces, int axis, const Sizes& shape);

// These three fill in `fault` if they meet one and it holds none yet.
HostArray gathered(const Gather& gather, const HostArray& data, const HostArray& indices,
                   FaultRecord& fault);
HostArray scattered(const ScatterAdd& scatter, const HostArray& data, const HostArray& indices,
                    const HostArray& updates, FaultRecord& fault);
HostArray updated(const HostArray& data, const HostArray& update, const Sizes& start,
                  FaultRecord& fault);

HostArray reduced(const Reduce& reduce, const HostArray& source);
HostArray scanned(const Scan& scan, const HostArray& source);
HostArray sorting_positions(const ArgSort& sort, const HostArray& source, std::int64_t count);

/// The matrix products, each element rounded once to `dtype`. Nothing is cut to TF32.
HostArray multiplied(const HostArray& a, const HostArray& b, DType dtype);

/// The result of an Attention, which has `shape`.
HostArray attended(HostOperands operands, const Sizes& shape);

/// A lane is the elements that differ only along some axes. This is a matrix with one a row.
HostArray to_lanes(const HostArray& source, const std::vector<int>& axes);

/// The inverse of to_lanes, for an array of `shape`.
HostArray from_lanes(const HostArray& lanes, const std::vector<int>& axes, const Sizes& shape);

}  // namespace kiln::ir
