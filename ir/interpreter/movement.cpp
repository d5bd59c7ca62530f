// The primitives that move elements: views, concatenation, gather, scatter and update.
#include <cstring>
#include <utility>

#include "ir/interpreter/numbers.hpp"
#include "ir/interpreter/primitives.hpp"

namespace kiln::ir {
namespace {

/// Where the elements of some shape lie in an array.
struct Placement {
  Sizes strides;
  std::int64_t offset = 0;
};

/// Calls `visit` with the two offsets of each position in `shape`, in row-major order.
template <class Visit>
void for_each_position(const Sizes& shape, const Placement& a, const Placement& b, Visit visit) {
  if (std::ranges::count(shape, 0) > 0) {
    return;
  }
  Sizes position(shape.size(), 0);
  std::int64_t in_a = a.offset;
  std::int64_t in_b = b.offset;
  while (true) {
    visit(in_a, in_b);
    auto axis = std::ssize(shape) - 1;
    for (; axis >= 0 && position[axis] == shape[axis] - 1; --axis) {
      in_a -= position[axis] * a.strides[axis];
      in_b -= position[axis] * b.strides[axis];
      position[axis] = 0;
    }
    if (axis < 0) {
      return;
    }
    ++position[axis];
    in_a += a.strides[axis];
    in_b += b.strides[axis];
  }
}

void copy_elements(const Sizes& shape, HostArray& target, const Placement& to,
                   const HostArray& source, const Placement& from) {
  const auto copy_as = [&]<class Word>(Word) {
    for_each_position(shape, to, from, [&](std::int64_t write, std::int64_t read) {
      std::memcpy(&target.bytes[write * sizeof(Word)], &source.bytes[read * sizeof(Word)],
                  sizeof(Word));
    });
  };
  switch (dtype_bits(source.dtype)) {
    case 8:
      return copy_as(std::uint8_t{});
    case 16:
      return copy_as(std::uint16_t{});
    case 32:
      return copy_as(std::uint32_t{});
    case 64:
      return copy_as(std::uint64_t{});
    default:
      return for_each_position(shape, to, from, [&](std::int64_t write, std::int64_t read) {
        target.set(write, source.get(read));
      });
  }
}

void report(FaultRecord& fault, FaultCode code, std::int64_t value, std::int64_t limit) {
  if (fault.code == FaultCode::none) {
    fault = {.code = code, .value = value, .limit = limit};
  }
}

/// Calls `visit` with the offset of each index that is in range, and that of the element it names.
template <class Primitive, class Visit>
void for_each_index(const Primitive& primitive, const HostArray& data, const HostArray& indices,
                    FaultRecord& fault, Visit visit) {
  constexpr FaultCode kCode =
      std::is_same_v<Primitive, Gather> ? FaultCode::gather_index : FaultCode::scatter_index;
  const std::int64_t limit = data.shape[primitive.axis];
  Placement lane_start{dense_strides(data.shape)};
  const std::int64_t stride = std::exchange(lane_start.strides[primitive.axis], 0);
  const auto visit_index = [&](std::int64_t offset, std::int64_t start) {
    const std::int64_t given = indices.get(offset).to_integer();
    const std::int64_t index = given < 0 && primitive.wrap_negative ? given + limit : given;
    if (index >= 0 && index < limit) {
      visit(offset, start + index * stride);
    } else {
      report(fault, kCode, given, limit);
    }
  };
  for_each_position(indices.shape, {dense_strides(indices.shape)}, lane_start, visit_index);
}

/// The strides of `shape` if it were stored with `axes` last.
Sizes lane_strides(const Sizes& shape, const std::vector<int>& axes) {
  Sizes strides(shape.size());
  std::int64_t stride = 1;
  for (const bool in_lane : {true, false}) {
    for (auto axis = std::ssize(shape) - 1; axis >= 0; --axis) {
      if ((std::ranges::count(axes, axis) > 0) == in_lane) {
        strides[axis] = stride;
        stride *= shape[axis];
      }
    }
  }
  return strides;
}

}  // namespace

HostArray copy_strided(const HostArray& source, const Sizes& shape, const Sizes& strides,
                       std::int64_t offset) {
  HostArray result = HostArray::zeros(source.dtype, shape);
  copy_elements(shape, result, {dense_strides(shape)}, source, {strides, offset});
  return result;
}

void write_strided(HostArray& target, const HostArray& source, const Sizes& strides,
                   std::int64_t offset) {
  copy_elements(source.shape, target, {strides, offset}, source, {dense_strides(source.shape)});
}

HostArray transposed(const HostArray& source, const std::vector<int>& order) {
  const Sizes source_strides = dense_strides(source.shape);
  Sizes shape;
  Sizes strides;
  for (const int axis : order) {
    shape.push_back(source.shape[axis]);
    strides.push_back(source_strides[axis]);
  }
  return copy_strided(source, shape, strides);
}

HostArray broadcasted(const HostArray& source, const Sizes& shape) {
  const Sizes source_strides = dense_strides(source.shape);
  Sizes strides(shape.size() - source.shape.size(), 0);
  for (int axis = 0; axis < source.rank(); ++axis) {
    strides.push_back(source.shape[axis] == 1 ? 0 : source_strides[axis]);
  }
  return copy_strided(source, shape, strides);
}

HostArray concatenated(HostOperands pieces, int axis, const Sizes& shape) {
  HostArray result = HostArray::zeros(pieces.front()->dtype, shape);
  Placement to{dense_strides(shape)};
  for (const HostArray* piece : pieces) {
    write_strided(result, *piece, to.strides, to.offset);
    to.offset += piece->shape[axis] * to.strides[axis];
  }
  return result;
}

HostArray gathered(const Gather& gather, const HostArray& data, const HostArray& indices,
                   FaultRecord& fault) {
  HostArray result = HostArray::zeros(data.dtype, indices.shape);
  for_each_index(gather, data, indices, fault,
                 [&](std::int64_t to, std::int64_t from) { result.set(to, data.get(from)); });
  return result;
}

HostArray scattered(const ScatterAdd& scatter, const HostArray& data, const HostArray& indices,
                    const HostArray& updates, FaultRecord& fault) {
  HostArray result = data;
  const auto add_as = [&](auto read, auto write) {
    std::vector<decltype(read(Scalar{}))> sums(data.size());
    for (std::int64_t offset = 0; offset < std::ssize(sums); ++offset) {
      sums[offset] = read(data.get(offset));
    }
    for_each_index(scatter, data, indices, fault, [&](std::int64_t from, std::int64_t to) {
      sums[to] += read(updates.get(from));
    });
    for (std::int64_t offset = 0; offset < std::ssize(sums); ++offset) {
      result.set(offset, write(sums[offset]));
    }
  };
  if (is_float(data.dtype)) {
    add_as([](Scalar value) -> long double { return value.to_double(); },
           [](long double sum) { return Scalar::from_double(f64, static_cast<double>(sum)); });
  } else {
    add_as([](Scalar value) { return value.bits; },
           [](std::uint64_t sum) { return Scalar{u64, sum}; });
  }
  return result;
}

HostArray updated(const HostArray& data, const HostArray& update, const Sizes& start,
                  FaultRecord& fault) {
  HostArray result = data;
  Placement to{dense_strides(data.shape)};
  for (int axis = 0; axis < data.rank(); ++axis) {
    const std::int64_t last = data.shape[axis] - update.shape[axis];
    if (start[axis] < 0 || start[axis] > last) {
      report(fault, FaultCode::update_start, start[axis], last);
      return result;
    }
    to.offset += start[axis] * to.strides[axis];
  }
  write_strided(result, update, to.strides, to.offset);
  return result;
}

HostArray to_lanes(const HostArray& source, const std::vector<int>& axes) {
  Sizes matrix = {1, 1};
  for (int axis = 0; axis < source.rank(); ++axis) {
    matrix[std::ranges::count(axes, axis)] *= source.shape[axis];
  }
  HostArray lanes = HostArray::zeros(source.dtype, matrix);
  write_strided(lanes, source, lane_strides(source.shape, axes), 0);
  return lanes;
}

HostArray from_lanes(const HostArray& lanes, const std::vector<int>& axes, const Sizes& shape) {
  return copy_strided(lanes, shape, lane_strides(shape, axes));
}

}  // namespace kiln::ir
