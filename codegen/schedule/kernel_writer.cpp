#include "codegen/schedule/kernel_writer.hpp"

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>

#include "base/arithmetic.hpp"
#include "base/dtype.hpp"
#include "codegen/checks/bounds.hpp"
#include "codegen/kernel/element.hpp"
#include "codegen/program/work.hpp"

namespace kiln::codegen {
namespace {

using ir::Index;

constexpr int kI4InWord = 8;

// The margin leaves room for the indices of the idle threads past the end.
constexpr std::int64_t kLargestNarrowSize = (std::int64_t{1} << 31) - (1 << 27);

constexpr std::int64_t kMaxBlocks = (std::int64_t{1} << 31) - 1;
// An HSA packet counts work-items in 32 bits.
constexpr std::int64_t kMaxWorkItems = (std::int64_t{1} << 32) - 1;
constexpr std::int64_t kBlocksTakingTurns = 1 << 20;

DType index_dtype(ProgramBuilder& program, const Body& body, std::span<const int> scratch) {
  const auto fits = [&](const Index& size) {
    return program.assumptions().at_most(size, kLargestNarrowSize);
  };
  const auto tensor_fits = [&](int tensor) { return fits(program.tensor(tensor).span); };
  const bool narrow = std::ranges::all_of(body.sizes, fits) &&
                      std::ranges::all_of(scratch, tensor_fits) &&
                      std::ranges::all_of(body.accesses(), tensor_fits, &Access::tensor);
  return narrow ? i32 : i64;
}

Value any_of_lanes(Builder& builder, Value mask, std::span<const int> lanes) {
  Value any = builder.lane(mask, lanes.front());
  for (const int lane : lanes.subspan(1)) {
    any = builder.element(ir::ElementOp::bit_or, {any, builder.lane(mask, lane)});
  }
  return any;
}

}  // namespace

KernelWriter::KernelWriter(ProgramBuilder& program, const Body& body, std::string_view name,
                           std::span<const int> scratch)
    : program_(program),
      body_(body),
      written_(scratch.begin(), scratch.end()),
      builder_("kiln_" + std::string(name)),
      indices_(builder_, bindings_, index_dtype(program, body, scratch)) {
  for (const Store& store : body.stores) {
    written_.push_back(store.tensor);
  }
}

int KernelWriter::buffer(int tensor) {
  const auto [entry, is_new] = buffers_.try_emplace(tensor);
  if (is_new) {
    const bool written = std::ranges::find(written_, tensor) != written_.end();
    entry->second = builder_.global_buffer(program_.tensor(tensor).dtype, written);
    bindings_.push_back({.kind = Binding::Kind::tensor, .number = tensor});
  }
  return entry->second;
}

Value KernelWriter::tensor_map(int tensor, TensorMap map) {
  bindings_.push_back({.kind = Binding::Kind::tensor, .number = tensor, .map = std::move(map)});
  return builder_.tensor_map_parameter();
}

Value KernelWriter::argument(int number, DType dtype) {
  const bool passes_as_bits = dtype == boolean || is_small_float(dtype) || dtype == i4;
  const auto [entry, is_new] = arguments_.try_emplace(number);
  if (is_new) {
    entry->second = builder_.scalar_parameter(passes_as_bits ? unsigned_of(dtype) : dtype);
    bindings_.push_back({.kind = Binding::Kind::by_value, .number = number});
  }
  if (is_small_float(dtype)) {
    return builder_.bitcast(entry->second, carrier_of(dtype));
  }
  return emit_cast(builder_, entry->second, builder_.dtype_of(entry->second), dtype);
}

void KernelWriter::fault(FaultCode code, Value value, Value limit, std::string operation) {
  if (fault_record_ < 0) {
    fault_record_ = builder_.global_buffer(u32, true);
    bindings_.push_back({.kind = Binding::Kind::fault_record});
  }
  builder_.fault(fault_record_, code, value, limit, std::move(operation));
}

Value KernelWriter::check_reach(int tensor, const Index& offset) {
  if (!program_.options().checks.bounds) {
    return {};
  }
  const Reach reach = reach_of(program_.tensor(tensor), program_.tensor(tensor).dtype);
  const Value place = builder_.subtract(builder_.cast(indices_.emit(offset), i64),
                                        indices_.emit_as_i64(reach.first));
  const Value size = indices_.emit_as_i64(reach.size);
  const Value inside = builder_.less(builder_.bitcast(place, u64), builder_.bitcast(size, u64));
  builder_.branch(builder_.element(ir::ElementOp::invert, {inside}),
                  [&] { fault(FaultCode::bounds, place, size, "a tile of " + reach.name); });
  return inside;
}

std::optional<Index> KernelWriter::start_of_run(const Index& offset, int lanes, int direction) {
  const Index start = offset - indices_.lane(lanes) * direction;
  return indices_.lanes_of(start) == 1 ? std::optional(start) : std::nullopt;
}

// A CPU is as quick without alignment, so there it is not worth a variant.
int KernelWriter::alignment_of(int tensor, const Index& start, int lanes) {
  const int bytes = dtype_bytes(program_.tensor(tensor).dtype);
  const int wanted = std::min(lanes, kVectorAlignment / bytes);
  if (!program_.tensor(tensor).aligned || wanted == 1 || !target().is_gpu()) {
    return bytes;
  }
  return bytes * (assumptions().divisible(start, wanted)
                      ? wanted
                      : static_cast<int>(known_power_of_two(start, wanted)));
}

// Lanes at fixed distances from each other, as in a shifted, strided or packed row, can be picked
// out of a few aligned vectors. Those are inside the tensor if its size is a multiple of theirs.
Value KernelWriter::load_from_windows(int tensor, const Index& offset, int lanes, Value mask) {
  const Tensor source = program_.tensor(tensor);
  const Index base = indices_.in_lane(offset, lanes, 0).with_offset(0);
  const bool masks_lanes = mask && builder_.lanes_of(mask) > 1;
  if (!source.dense || !source.aligned || indices_.lanes_of(base) > 1 ||
      (masks_lanes && !target().is_gpu())) {
    return {};
  }
  const int bytes = dtype_bytes(source.dtype);
  const auto width =
      static_cast<int>(known_power_of_two(base, std::min(lanes, target().vector_bytes / bytes)));
  std::vector<std::int64_t> distances;
  std::map<std::int64_t, std::vector<int>> windows;  // The lanes in each.
  for (int lane = 0; lane < lanes; ++lane) {
    const Index distance = indices_.in_lane(offset, lanes, lane) - base;
    if (!distance.constant()) {
      return {};
    }
    distances.push_back(distance.offset());
    windows[floor_div(distance.offset(), width)].push_back(lane);
  }
  if (std::ssize(windows) > lanes / 2 || !assumptions().divisible(source.span, width)) {
    return {};
  }
  std::vector<Value> values(lanes);
  for (const auto& [number, inside] : windows) {
    const Value is_needed = masks_lanes ? any_of_lanes(builder_, mask, inside) : mask;
    const Value window = builder_.load(buffer(tensor), indices_.emit(base + number * width), width,
                                       is_needed, std::min(width * bytes, kVectorAlignment));
    for (const int lane : inside) {
      values[lane] = builder_.lane(window, static_cast<int>(floor_mod(distances[lane], width)));
    }
  }
  const Value picked = builder_.compose(values);
  return masks_lanes
             ? builder_.where(mask, picked, builder_.constant({builder_.dtype_of(picked), 0}))
             : picked;
}

Value KernelWriter::load(int tensor, const Index& offset, Value mask) {
  const int lanes = indices_.lanes_of(offset);
  // One element for all lanes stays a scalar, and so does any offset that is computed from it.
  mask = mask && lanes == 1 ? any_lane(mask) : mask;
  const int bytes = dtype_bytes(program_.tensor(tensor).dtype);
  if (const std::optional<Index> start = start_of_run(offset, lanes, 1)) {
    const int alignment = alignment_of(tensor, *start, lanes);
    const bool in_pieces = target().is_gpu() && alignment == bytes && lanes > 2;
    const Value picked = in_pieces ? load_from_windows(tensor, offset, lanes, mask) : Value();
    return picked ? picked
                  : builder_.load(buffer(tensor), indices_.emit(*start), lanes, mask, alignment);
  }
  if (const std::optional<Index> last = start_of_run(offset, lanes, -1);
      last && (!mask || builder_.lanes_of(mask) == 1)) {
    std::vector<int> backwards(lanes);
    std::iota(backwards.rbegin(), backwards.rend(), 0);
    return builder_.pick({load(tensor, *last - (lanes - 1) + indices_.lane(lanes), mask)},
                         backwards);
  }
  if (const Value picked = load_from_windows(tensor, offset, lanes, mask)) {
    return picked;
  }
  return builder_.load(buffer(tensor), builder_.splat(indices_.emit(offset), lanes), lanes, mask);
}

Value KernelWriter::load_i4_words(int tensor, const Index& offset, Value mask) {
  const int lanes = indices_.lanes_of(offset);
  const std::optional<Index> start = start_of_run(offset, lanes, 1);
  if (!target().is_gpu() || lanes < kI4InWord || !start || !program_.tensor(tensor).aligned ||
      (mask && builder_.lanes_of(mask) > 1) || !assumptions().divisible(*start, lanes)) {
    return {};
  }
  const auto [buffer, is_new] = word_buffers_.try_emplace(tensor);
  if (is_new) {
    buffer->second = builder_.global_buffer(u32, false);
    bindings_.push_back({.kind = Binding::Kind::tensor, .number = tensor});
  }
  return builder_.load(buffer->second, indices_.emit(floor_div(*start, kI4InWord)),
                       lanes / kI4InWord, mask, std::min(lanes / 2, kVectorAlignment));
}

Value KernelWriter::load_i4_as_f32(int tensor, const Index& offset, Value mask) {
  constexpr int kFractionBits = 23;
  const Value words = load_i4_words(tensor, offset, mask);
  if (!words) {
    return {};
  }
  const int lanes = indices_.lanes_of(offset);
  // Under the exponent that makes its lowest bit worth 1, an element plus 8 is a float's fraction.
  std::vector<Value> values(lanes);
  for (int shift = 0; shift < 16; shift += 4) {
    const auto base = static_cast<float>((1 << (kFractionBits - shift)) + 8);
    // In a register, it lets both constants go in one instruction.
    const Value bits = builder_.opaque(builder_.integer(u32, std::bit_cast<std::uint32_t>(base)));
    for (int lane = shift / 4; lane < lanes; lane += 4) {
      const Value half =
          builder_.with_integer(ir::ElementOp::shift_right, builder_.lane(words, lane / kI4InWord),
                                lane / 4 % 2 == 0 ? 0 : 16);
      const Value field = builder_.with_integer(ir::ElementOp::bit_and, half, 0xF << shift);
      const Value biased = builder_.element(ir::ElementOp::bit_xor, {field, bits});
      values[lane] =
          builder_.with_real(ir::ElementOp::subtract, builder_.bitcast(biased, f32), base);
    }
  }
  return builder_.compose(values);
}

void KernelWriter::store(int tensor, const Index& offset, Value value, Value mask) {
  const int lanes = indices_.lanes_of(offset);
  const std::optional<Index> start = start_of_run(offset, lanes, 1);
  if (!start) {
    return builder_.store(buffer(tensor), indices_.emit(offset), value, mask);
  }
  const Value first = indices_.emit(*start);
  value = builder_.splat(value, lanes);
  const auto store_as_usual = [&] {
    builder_.store(buffer(tensor), first, value, mask, alignment_of(tensor, *start, lanes));
  };
  const auto bypass = bypasses_.find(tensor);
  if (mask || bypass == bypasses_.end()) {
    return store_as_usual();
  }
  const Value margin = indices_.emit_as_i64(bypass->second);
  const Value zero = builder_.integer(i64, 0);
  builder_.branch(builder_.less(margin, zero), store_as_usual);
  builder_.branch(builder_.element(ir::ElementOp::less_equal, {zero, margin}),
                  [&] { builder_.store_past_caches(buffer(tensor), first, value); });
}

void KernelWriter::accumulate(int tensor, const Index& offset, Value value, Value mask) {
  const Value offsets = indices_.emit(offset);
  for (int lane = 0; lane < builder_.lanes_of(value); ++lane) {
    builder_.atomic_add(buffer(tensor), builder_.lane(offsets, lane), builder_.lane(value, lane),
                        mask ? builder_.lane(mask, lane) : mask);
  }
}

void KernelWriter::loop(const Index& begin, const Index& end, const Index& step,
                        const std::function<void(const Index&)>& body) {
  const Value first = indices_.emit(begin);
  const Value limit = indices_.emit(end);
  builder_.loop(first, limit, indices_.emit(step),
                [&](Value counter) { body(indices_.bind(counter, end)); });
}

void KernelWriter::launch(const Index& blocks, const Index& threads, std::string schedule,
                          const std::function<void(const Index&)>& block_body) {
  builder_.kernel().max_threads = static_cast<int>(threads.range().max);
  if (target().backend == Backend::cuda && target().generation >= 90 && !target().emulated &&
      !starts_late_) {
    builder_.kernel().starts_early = true;
    builder_.foreign_statement("let_successor_start()", {});
    if (!awaits_predecessor_) {
      builder_.foreign_statement("await_predecessor()", {});
    }
  }
  const bool starts_all = target().backend == Backend::hip
                              ? assumptions().at_most(blocks * threads, kMaxWorkItems)
                              : assumptions().at_most(blocks, kMaxBlocks);
  if (starts_all) {
    block_body(indices_.bind(builder_.block_index(), blocks));
  } else {
    loop(indices_.bind(builder_.block_index(), kBlocksTakingTurns), blocks, kBlocksTakingTurns,
         [&](const Index& block) {
           block_body(block);
           const auto is_shared = [](const Buffer& buffer) {
             return buffer.space == Buffer::Space::shared;
           };
           // A template may have shared memory of its own.
           const Kernel& kernel = builder_.kernel();
           if (target().is_gpu() &&
               (!kernel.definitions.empty() || std::ranges::any_of(kernel.buffers, is_shared))) {
             builder_.barrier();
           }
         });
  }
  plan::Work work = work_of(program_, body_, bindings_, written_);
  Kernel kernel = with_checks(program_, std::move(builder_).finish(), bindings_);
  program_.add_launch({.kernel = std::move(kernel),
                       .bindings = std::move(bindings_),
                       .blocks = starts_all ? blocks : min(blocks, kBlocksTakingTurns),
                       .threads = threads,
                       .schedule = std::move(schedule),
                       .work = std::move(work)});
}

}  // namespace kiln::codegen
