#include "codegen/attention/softmax.hpp"

#include <limits>
#include <numbers>

#include "codegen/kernel/element.hpp"

namespace kiln::codegen::attention {

using ir::ElementOp;
using ir::Index;

Value SoftmaxWriter::real(double value, int lanes) const {
  return builder_.splat(builder_.real(problem_.sum_dtype(), value), lanes);
}

Value SoftmaxWriter::lowest(int lanes) const {
  return real(problem_.sum_dtype() == f64 ? std::numeric_limits<double>::lowest()
                                          : std::numeric_limits<float>::lowest(),
              lanes);
}

Value SoftmaxWriter::operand(Operand which, const Place& place, int lanes, Value mask) const {
  Point point(writer_, problem_.position(place), lanes, mask);
  const int step = problem_.step_of(which);
  const Value wide = builder_.splat(
      emit_cast(builder_, point.value(step), problem_.input_dtype(), problem_.sum_dtype()), lanes);
  return builder_.where(mask, wide, real(0, lanes));
}

void SoftmaxWriter::multiply_add(Value sum, Value a, Value b) const {
  const Target& target = writer_.target();
  const bool fuses = target.is_gpu() || target.cpu_features.find("+fma") != std::string::npos ||
                     target.cpu_features.find("+neon") != std::string::npos;
  const Value before = builder_.read(sum);
  builder_.assign(sum, fuses ? builder_.element(ElementOp::fma, {a, b, before})
                             : builder_.add(before, builder_.multiply(a, b)));
}

void SoftmaxWriter::for_each_block(const RowSpan& rows, int size,
                                   const std::function<void(const Block&)>& body) const {
  IndexEmitter& indices = writer_.indices();
  const Index& keys = problem_.keys().extent;
  const TileKeys tile = mask_.tile_keys(writer_, rows);
  const Value any = builder_.less(tile.needed.first, tile.needed.end);
  const Value none = builder_.integer(indices.dtype(), 0);
  const Index needed_first = indices.bind(builder_.where(any, tile.needed.first, none), keys + 1);
  const Index needed_end = indices.bind(builder_.where(any, tile.needed.end, none), keys + 1);
  Index first = floor_div(needed_first, size);
  Index end = ceil_div(needed_end, size);
  if (problem_.splits() != 1) {
    const Index blocks = indices.bind(indices.emit(end - first), keys + 1);
    end = first + floor_div(blocks * (rows.batch[0] + 1), problem_.splits());
    first = first + floor_div(blocks * rows.batch[0], problem_.splits());
  }
  builder_.loop(indices.emit(first), indices.emit(end), indices.emit(1), [&](Value number) {
    const Index start = indices.bind(number, ceil_div(keys, size)) * size;
    const Index count = indices.bind(indices.emit(min(needed_end - start, size)), size + 1);
    const Value low = indices.emit(start);
    const Value high = indices.emit(start + size - 1);
    const Interval kept = mask_.keeps_block(writer_, rows, low, high);
    const Value from_start = builder_.element(ElementOp::less_equal, {tile.common.first, low});
    const Value is_within = builder_.both(from_start, builder_.less(high, tile.common.end));
    builder_.branch(kept.high, [&] { body({start, count, builder_.both(is_within, kept.low)}); });
  });
}

Value SoftmaxWriter::score(const Place& place, Value product, Value exists) const {
  const int lanes = builder_.lanes_of(product);
  Point point(writer_, problem_.position(place), lanes, exists);
  point.set(problem_.step_of(ir::Attention::kProduct), product);
  return builder_.splat(point.value(problem_.step_of(ir::Attention::kScores)), lanes);
}

Value SoftmaxWriter::counts(const Place& place, int lanes, Value exists,
                            const KeyRange& bounds) const {
  Point point(writer_, problem_.position(place), lanes, exists);
  const Value key = writer_.indices().emit(place.key);
  Value all = builder_.both(exists, builder_.less(key, bounds.end));
  if (mask_.bounds_first()) {
    all = builder_.both(all, builder_.element(ElementOp::less_equal, {bounds.first, key}));
  }
  return builder_.both(all, mask_.keeps(writer_, point));
}

Value SoftmaxWriter::masked_score(const Place& place, Value product, Value exists,
                                  const KeyRange& bounds) const {
  const int lanes = builder_.lanes_of(product);
  const Value is_counted = counts(place, lanes, exists, bounds);
  const Value own = score(place, product, exists);
  return builder_.where(is_counted, own, real(-std::numeric_limits<double>::infinity(), lanes));
}

Value SoftmaxWriter::higher(Value highest, Value score) const {
  return builder_.where(builder_.less(highest, score), score, highest);
}

Value SoftmaxWriter::weight(Value score, Value highest) const {
  const Value below = builder_.subtract(score, highest);
  if (problem_.sum_dtype() == f64) {
    return builder_.element(ElementOp::exp, {below});
  }
  return builder_.element(ElementOp::fast_exp2,
                          {builder_.with_real(ElementOp::multiply, below, std::numbers::log2e)});
}

Value SoftmaxWriter::inverse(Value total) const {
  const Value is_empty = builder_.with_real(ElementOp::equal, total, 0);
  return builder_.where(is_empty, real(0), builder_.element(ElementOp::divide, {real(1), total}));
}

}  // namespace kiln::codegen::attention
