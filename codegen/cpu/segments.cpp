#include "codegen/cpu/segments.hpp"

#include <algorithm>

namespace kiln::codegen::cpu {

using ir::Index;
using ir::Indices;

Segments::Segments(const ir::Axes& axes, int lanes, std::int64_t length) {
  if (axes.empty()) {
    return;
  }
  has_axes_ = true;
  counts_ = extents_of(axes);
  extent_ = counts_.back();
  lanes_ = lanes;
  while (lanes_ > 1 && extent_.range().max <= lanes_ / 2) {
    lanes_ /= 2;
  }
  const Index vectors = ceil_div(extent_, lanes_);
  length_ = std::clamp<std::int64_t>(vectors.range().max, 1, length);
  counts_.back() = ceil_div(vectors, length_);
}

Index Segments::count() const {
  return product(counts_);
}

Index Segments::elements() const {
  return min(extent_, length_ * lanes_);
}

Indices Segments::start(const Index& number) const {
  if (!has_axes_) {
    return {};
  }
  Indices position = unflatten(number, counts_);
  position.back() = position.back() * (length_ * lanes_);
  return position;
}

void Segments::visit(KernelWriter& writer, const Index& number, int unroll,
                     const std::function<void(std::span<const Spot>)>& body) const {
  if (!has_axes_) {
    return body(std::vector<Spot>(1));
  }
  IndexEmitter& indices = writer.indices();
  const Indices origin = start(number);
  const auto spot_at = [&](const Index& slot) {
    Spot spot = {.position = origin, .slot = slot};
    spot.position.back() = origin.back() + slot * lanes_ + indices.lane(lanes_);
    return spot;
  };
  const Index first = floor_div(origin.back(), lanes_);
  const auto vectors_below = [&](const Index& end) {
    return floor_mod(end, length_) == 0 && end == ceil_div(extent_, lanes_)
               ? Index(length_)
               : min(length_, end - first);
  };
  const Index whole = vectors_below(floor_div(extent_, lanes_));
  const Index all = vectors_below(ceil_div(extent_, lanes_));

  unroll = static_cast<int>(std::min<std::int64_t>(unroll, length_));
  const Index groups = unroll == 0 ? 0 : floor_div(whole, unroll);
  repeat(writer, groups, [&](const Index& group) {
    std::vector<Spot> spots;
    for (int member = 0; member < unroll; ++member) {
      spots.push_back(spot_at(group * unroll + member));
    }
    body(spots);
  });
  if (unroll > 0 && length_ % unroll == 0 && floor_mod(extent_, lanes_ * unroll) == 0) {
    return;
  }
  repeat(writer, all - groups * unroll, [&](const Index& extra) {
    Spot spot = spot_at(groups * unroll + extra);
    if (floor_mod(extent_, lanes_) != 0) {
      spot.mask = indices.below(spot.position.back(), extent_);
    }
    body({&spot, 1});
  });
}

void Segments::visit_each(KernelWriter& writer, const Index& number, bool always_masks,
                          const std::function<void(const Spot&)>& body) const {
  visit(writer, number, always_masks ? 0 : 1, [&](std::span<const Spot> spots) { body(spots[0]); });
}

void repeat(KernelWriter& writer, const Index& count,
            const std::function<void(const Index&)>& body) {
  if (count == 1) {
    body(0);
  } else if (count.range().max > 0) {
    writer.loop(0, count, 1, body);
  }
}

void repeat_share(KernelWriter& writer, const Index& count, const Index& each, const Index& part,
                  const std::function<void(const Index&)>& body) {
  const Index first = part * each;
  if (count == 1 || each == 1) {
    writer.builder().branch(writer.indices().below(first, count), [&] { body(first); });
    return;
  }
  // The counter is bound to the whole count, which tells the algebra more than the share's end.
  IndexEmitter& indices = writer.indices();
  const Value begin = indices.emit(first);
  const Value end = indices.emit(min(first + each, count));
  writer.builder().loop(begin, end, indices.emit(1),
                        [&](Value counter) { body(indices.bind(counter, count)); });
}

}  // namespace kiln::codegen::cpu
