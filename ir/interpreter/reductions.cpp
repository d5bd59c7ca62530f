// The primitives that work on one lane at a time: reduce, scan, sort and matmul.
#include <numeric>

#include "ir/interpreter/numbers.hpp"
#include "ir/interpreter/primitives.hpp"

namespace kiln::ir {
namespace {

/// Floats are summed and multiplied in a wider float, and integers with wrapping.
template <class Number>
struct Accumulation {
  using Type = std::uint64_t;
};

template <std::floating_point Real>
struct Accumulation<Real> {
  using Type = Wider<Real>;
};

/// Replaces each element of `lane` with the combination of all up to it.
template <class Number>
void accumulate(ReduceOp op, std::span<Number> lane) {
  using Total = typename Accumulation<Number>::Type;
  const auto run = [&]<class Running>(Running running, auto combine) {
    for (Number& element : lane) {
      running = combine(running, static_cast<Running>(element));
      element = static_cast<Number>(running);
    }
  };
  if (lane.empty()) {
    return;
  }
  switch (op) {
    case ReduceOp::sum:
      return run(Total{0}, std::plus{});
    case ReduceOp::prod:
      return run(Total{1}, std::multiplies{});
    case ReduceOp::max:
    case ReduceOp::any:
      return run(lane.front(), maximum_of<Number>);
    default:
      return run(lane.front(), minimum_of<Number>);
  }
}

template <class Number>
std::int64_t position_of_extreme(ReduceOp op, std::span<const Number> lane) {
  std::int64_t best = 0;
  for (std::int64_t i = 0; i < std::ssize(lane); ++i) {
    if (std::isnan(lane[i])) {
      return i;
    }
    if (op == ReduceOp::argmax ? lane[i] > lane[best] : lane[i] < lane[best]) {
      best = i;
    }
  }
  return best;
}

/// Calls `visit(row, lane)` with a copy of each row of `lanes`, as a span of numbers.
template <class Visit>
void for_each_lane(const HostArray& lanes, Visit visit) {
  with_number_type(lanes.dtype, [&]<class Number>(Number) {
    const std::int64_t length = lanes.shape[1];
    std::vector<Number> lane(lanes.shape[0] > 0 ? length : 0);
    for (std::int64_t row = 0; row < lanes.shape[0]; ++row) {
      lanes.load<Number>(row * length, lane);
      visit(row, std::span(lane));
    }
  });
}

/// Four running totals, so that each addition need not wait for the last.
template <class Total, class Factor>
Total sum_of_products(const Factor* a, const Factor* b, std::int64_t count) {
  const auto term = [&](std::int64_t i) { return static_cast<Total>(a[i]) * b[i]; };
  Total first = 0;
  Total second = 0;
  Total third = 0;
  Total fourth = 0;
  std::int64_t i = 0;
  for (; i + 4 <= count; i += 4) {
    first += term(i);
    second += term(i + 1);
    third += term(i + 2);
    fourth += term(i + 3);
  }
  for (; i < count; ++i) {
    first += term(i);
  }
  return (first + second) + (third + fourth);
}

template <class Number>
auto factors_of(const HostArray& array) {
  using Factor = std::conditional_t<std::is_integral_v<Number>, std::uint64_t, double>;
  std::vector<Number> numbers(array.size());
  array.load<Number>(0, numbers);
  return std::vector<Factor>(numbers.begin(), numbers.end());
}

}  // namespace

HostArray multiplied(const HostArray& a, const HostArray& b, DType dtype) {
  const std::int64_t height = a.shape[a.rank() - 2];
  const std::int64_t depth = a.shape.back();
  const std::int64_t width = b.shape.back();
  Sizes shape = a.shape;
  shape.back() = width;
  HostArray result = HostArray::zeros(dtype, shape);
  if (depth == 0) {
    return result;
  }
  with_number_type(dtype, [&]<class Number>(Number) {
    const auto rows = factors_of<Number>(a);
    const auto columns = factors_of<Number>(to_lanes(b, {b.rank() - 2}));
    std::vector<Number> sums(width);
    for (std::int64_t row = 0; row < std::ssize(rows) / depth; ++row) {
      const std::int64_t first_column = row / height * width;
      for (std::int64_t column = 0; column < width; ++column) {
        sums[column] = static_cast<Number>(sum_of_products<typename Accumulation<Number>::Type>(
            &rows[row * depth], &columns[(first_column + column) * depth], depth));
      }
      result.store<Number>(row * width, sums);
    }
  });
  return result;
}

HostArray reduced(const Reduce& reduce, const HostArray& source) {
  const ReduceOp op = reduce.op;
  const bool gives_position = op == ReduceOp::argmax || op == ReduceOp::argmin;
  Sizes shape = source.shape;
  for (const int axis : reduce.axes) {
    shape[axis] = 1;
  }
  HostArray result = HostArray::zeros(gives_position ? i64 : source.dtype, shape);
  const auto reduce_lane = [&]<class Number>(std::int64_t row, std::span<Number> lane) {
    if (gives_position) {
      result.set(row, Scalar::from_integer(i64, position_of_extreme<Number>(op, lane)));
    } else if (lane.empty()) {
      result.set(row, Scalar{boolean, op == ReduceOp::prod || op == ReduceOp::all});
    } else {
      accumulate(op, lane);
      result.store<Number>(row, lane.last(1));
    }
  };
  for_each_lane(to_lanes(source, reduce.axes), reduce_lane);
  return result;
}

HostArray scanned(const Scan& scan, const HostArray& source) {
  HostArray lanes = to_lanes(source, {scan.axis});
  for_each_lane(lanes, [&]<class Number>(std::int64_t row, std::span<Number> lane) {
    accumulate(scan.op, lane);
    lanes.store<Number>(row * std::ssize(lane), lane);
  });
  return from_lanes(lanes, {scan.axis}, source.shape);
}

HostArray sorting_positions(const ArgSort& sort, const HostArray& source, std::int64_t count) {
  const HostArray lanes = to_lanes(source, {sort.axis});
  HostArray result = HostArray::zeros(i64, {lanes.shape[0], count});
  for_each_lane(lanes, [&](std::int64_t row, auto lane) {
    const auto smaller = [&](std::int64_t a, std::int64_t b) {
      return lane[a] < lane[b] || (std::isnan(lane[b]) && !std::isnan(lane[a]));
    };
    std::vector<std::int64_t> positions(lane.size());
    std::iota(positions.begin(), positions.end(), 0);
    std::stable_sort(positions.begin(), positions.end(), [&](std::int64_t a, std::int64_t b) {
      return sort.descending ? smaller(b, a) : smaller(a, b);
    });
    result.store<std::int64_t>(row * count, std::span(positions).first(count));
  });
  Sizes shape = source.shape;
  shape[sort.axis] = count;
  return from_lanes(result, {sort.axis}, shape);
}

}  // namespace kiln::ir
