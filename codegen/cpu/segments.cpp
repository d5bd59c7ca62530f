#include "codegen/cpu/segments.hpp"

#include <algorithm>

namespace kiln::codegen::cpu {

using ir::Index;
using ir::Indices;

namespace {

// Along less than this, one more masked vector costs more than alignment gains.
constexpr int kShortestAlignedAxis = 512;

}  // namespace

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
  if (unroll > 0 && length_ % unroll == 0 &&
      floor_mod(extent_, std::int64_t{lanes_} * unroll) == 0) {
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

// The elements from `position` to the next multiple of a vector, if they are worth setting apart.
Index Segments::misalignment(const Body& body, std::span<const Store> stores,
                             const Indices& position) const {
  // An update's offset is not known yet, and a concatenation's pieces are better left aligned.
  if (stores.empty() || body.kind == ir::Group::Kind::update ||
      std::ranges::count(body.steps, Step::Kind::test, &Step::kind) > 0) {
    return 0;
  }
  const Index offset =
      substitute(stores[0].offset, variables_of(joined(body.rows, body.columns)), position);
  return floor_mod(-offset, lanes_) * min(floor_div(extent_, kShortestAlignedAxis), 1);
}

void Segments::visit_aligned(KernelWriter& writer, const Index& number,
                             std::span<const Store> stores,
                             const std::function<Indices(const Indices&)>& locate,
                             const std::function<void(const Spot&)>& body) const {
  const Indices origin = start(number);
  const Index skew = misalignment(writer.body(), stores, locate(origin));
  if (skew == 0) {
    return visit_each(writer, number, false, body);
  }
  IndexEmitter& indices = writer.indices();
  const Index lane = indices.lane(lanes_);
  const auto visit_at = [&](const Index& distance, Value mask) {
    Spot spot = {.position = origin, .mask = mask};
    spot.position.back() = origin.back() + distance + lane;
    body(spot);
  };
  const auto opaque = [&](const Index& index) {
    return indices.bind(indices.emit(index), length_ * lanes_ + 1);
  };
  const Index size = opaque(min(extent_ - origin.back(), length_ * lanes_));
  const Index head = opaque(min(skew, size));
  const Index whole = floor_div(size - head, lanes_);
  repeat(writer, whole, [&](const Index& vector) { visit_at(head + vector * lanes_, {}); });
  // The head and the tail share their code.
  repeat(writer, 2, [&](const Index& is_tail) {
    const Index first = opaque(is_tail * (head + whole * lanes_));
    const Index end = opaque(head + is_tail * (size - head));
    writer.builder().branch(indices.below(first, end),
                            [&] { visit_at(first, indices.below(first + lane, end)); });
  });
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
