#include "codegen/gpu/team.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/dtype.hpp"

namespace kiln::codegen::gpu {
namespace {

using ir::ElementOp;
using ir::Index;

// Up to this many entries, every thread reading them all is quicker than another round of shuffles.
constexpr int kEntriesReadByAll = 8;

}  // namespace

Team::Team(KernelWriter& writer, const RowLayout& layout, Index rank)
    : writer_(writer), builder_(writer.builder()), layout_(layout), rank_(std::move(rank)) {
  const int wave = writer.target().wave;
  const Index thread = writer.indices().bind(builder_.thread_index(), layout.threads);
  lane_ = builder_.with_integer(ElementOp::bit_and, builder_.thread_index(), wave - 1);
  number_ = layout.across_rows ? floor_mod(thread, layout.stride) : floor_div(thread, layout.team);
  const Index member =
      layout.across_rows ? floor_div(thread, layout.stride) : floor_mod(thread, layout.team);
  member_ = rank_ * layout.team + member;
  members_in_wave_ = layout.team;
  member_in_wave_ = member;
  if (layout.team != 1 && layout.team * layout.stride == layout.threads) {
    waves_ = floor_div(layout.threads, wave);
    wave_ = floor_div(thread, wave);
    members_in_wave_ = wave / layout.stride;
    member_in_wave_ = floor_mod(member, members_in_wave_);
  }
  if (layout.cluster > 1) {
    builder_.kernel().cluster = layout.cluster;
    builder_.cluster_arrive(false);
  }
}

Index Team::vector_in_chunk(int slot) const {
  return ((rank_ * waves_ + wave_) * layout_.slots + slot) * members_in_wave_ + member_in_wave_;
}

int Team::most_entries() const {
  return static_cast<int>(waves_.range().max) * layout_.cluster;
}

Partial Team::shuffle(const Partial& partial, Value lane) {
  return map_parts(partial, [&](Value part) {
    std::vector<Value> lanes;
    for (int i = 0; i < builder_.lanes_of(part); ++i) {
      lanes.push_back(builder_.shuffle(builder_.lane(part, i), lane));
    }
    return builder_.compose(lanes);
  });
}

Partial Team::butterfly(const Reducer& reducer, Partial partial, const Index& members) {
  for (std::int64_t distance = 1; distance < members.range().max; distance *= 2) {
    const Value partner =
        builder_.with_integer(ElementOp::bit_xor, lane_, distance * layout_.stride);
    const Partial both = reducer.combine(partial, shuffle(partial, partner));
    partial = reducer.where(writer_.indices().below(distance, members), both, partial);
  }
  return partial;
}

// Stores this wave's value where the whole team can read it, after a barrier.
std::vector<int> Team::publish(const Partial& partial) {
  IndexEmitter& indices = writer_.indices();
  std::vector<int> buffers;
  for (const Value part : partial) {
    const Type type = builder_.type_of(part);
    const int buffer = builder_.shared_buffer(
        type.dtype, std::int64_t{most_entries()} * layout_.stride * type.lanes);
    const Value offset =
        indices.emit(((rank_ * waves_ + wave_) * layout_.stride + number_) * type.lanes);
    const Value is_writer = indices.below(member_in_wave_, layout_.cluster);
    if (layout_.cluster > 1) {
      builder_.branch(is_writer, [&] { builder_.cluster_store(buffer, offset, part, lane_); });
    } else {
      builder_.store(buffer, offset, part, is_writer,
                     std::min(type.lanes * dtype_bytes(type.dtype), kVectorAlignment));
    }
    buffers.push_back(buffer);
  }
  return buffers;
}

// Entries past the last read as zero.
Partial Team::entry(const std::vector<int>& buffers, const Index& number, int lanes) {
  IndexEmitter& indices = writer_.indices();
  const Value offset = indices.emit((number * layout_.stride + number_) * lanes);
  const Value exists = indices.below(number, waves_ * layout_.cluster);
  Partial partial;
  for (const int buffer : buffers) {
    const int bytes = lanes * dtype_bytes(builder_.kernel().buffers[buffer].dtype);
    partial.push_back(
        builder_.load(buffer, offset, lanes, exists, std::min(bytes, kVectorAlignment)));
  }
  return partial;
}

void Team::all_reduce(std::span<Contribution> contributions) {
  for (auto& [reducer, partial] : contributions) {
    partial = butterfly(*reducer, partial, members_in_wave_);
  }
  if (!spans_waves()) {
    return;
  }
  if (layout_.cluster > 1 && !std::exchange(cluster_has_started_, true)) {
    builder_.cluster_wait();  // A block's shared memory may be written only once it is running.
  }
  std::vector<std::vector<int>> buffers;
  for (const Contribution& contribution : contributions) {
    buffers.push_back(publish(contribution.partial));
  }
  if (layout_.cluster > 1) {
    builder_.cluster_arrive(true);
    builder_.cluster_wait();
  } else {
    builder_.barrier();
  }
  const int entries = most_entries();
  const auto readers =
      entries <= kEntriesReadByAll
          ? 1
          : std::min<std::int64_t>(members_in_wave_.offset(), std::bit_ceil<unsigned>(entries));
  for (std::size_t i = 0; i < contributions.size(); ++i) {
    auto& [reducer, partial] = contributions[i];
    const int lanes = builder_.lanes_of(partial[0]);
    std::vector<Partial> found;
    for (std::int64_t first = 0; first < entries; first += readers) {
      const Index number = floor_mod(member_in_wave_, readers) + first;
      const Value exists = writer_.indices().below(number, waves_ * layout_.cluster);
      const Partial value = entry(buffers[i], number, lanes);
      found.push_back(reducer->where(exists, value, reducer->identity(lanes)));
    }
    partial = butterfly(*reducer, reducer->combine_all(std::move(found)), readers);
  }
}

Team::Prefix Team::scan_in_wave(const Reducer& reducer, const Partial& partial) {
  const Partial nothing = reducer.identity(builder_.lanes_of(partial[0]));
  if (members_in_wave_ == 1) {
    return {nothing, partial};
  }
  IndexEmitter& indices = writer_.indices();
  const auto from_member = [&](const Partial& value, const Index& ahead) {
    const Value lane =
        builder_.add(lane_, builder_.cast(indices.emit(ahead * layout_.stride), i32));
    return shuffle(value,
                   builder_.with_integer(ElementOp::bit_and, lane, writer_.target().wave - 1));
  };
  Partial running = partial;
  for (std::int64_t distance = 1; distance < members_in_wave_.range().max; distance *= 2) {
    const Partial both = reducer.combine(from_member(running, -distance), running);
    running = reducer.where(indices.below(distance - 1, member_in_wave_), both, running);
  }
  const Partial previous = from_member(running, -1);
  return {reducer.where(indices.below(0, member_in_wave_), previous, nothing),
          from_member(running, members_in_wave_ - 1 - member_in_wave_)};
}

Team::Prefix Team::scan_across_waves(const Reducer& reducer, const Partial& wave_total) {
  const int lanes = builder_.lanes_of(wave_total[0]);
  Prefix prefix = {reducer.identity(lanes), wave_total};
  if (!spans_waves()) {
    return prefix;
  }
  const std::vector<int> buffers = publish(wave_total);
  builder_.barrier();
  prefix.total = entry(buffers, 0, lanes);
  for (int wave = 1; wave < most_entries(); ++wave) {
    prefix.before =
        reducer.where(writer_.indices().below(wave - 1, wave_), prefix.total, prefix.before);
    prefix.total = reducer.combine(prefix.total, entry(buffers, wave, lanes));
  }
  builder_.barrier();  // The next round of a loop writes the same entries.
  return prefix;
}

}  // namespace kiln::codegen::gpu
