#include "runtime/emu/executor.hpp"

#include <algorithm>
#include <cstring>

#include "base/error.hpp"

namespace kiln::runtime::emu {
namespace {

using boost::context::detail::jump_fcontext;
using boost::context::detail::make_fcontext;
using kiln_emulator::Index;

/// Visits 0 to `count` - 1: backwards, forwards or scattered, by turns. Backwards is first because
/// forwards hides the commonest race, in which the others read what thread 0 writes.
class Order {
 public:
  Order(std::size_t count, std::uint64_t turn) : count_(count) {
    constexpr std::size_t kPrime = 1033;  // More than a block's threads, so coprime to `count`.
    if (turn % 3 == 0) {
      next_ = step_ = count - 1;
    } else if (turn % 3 == 2) {
      next_ = (count / 2 + turn / 3) % count;
      step_ = kPrime % count;
    }
  }

  std::size_t next() {
    const std::size_t number = next_;
    next_ += step_;
    next_ -= next_ >= count_ ? count_ : 0;
    return number;
  }

 private:
  std::size_t count_;
  std::size_t next_ = 0;
  std::size_t step_ = 1;
};

std::uint64_t volume_of(Index size) {
  return std::uint64_t{size.x} * size.y * size.z;
}

Index index_of(std::uint64_t number, Index size) {
  return {static_cast<unsigned>(number % size.x), static_cast<unsigned>(number / size.x % size.y),
          static_cast<unsigned>(number / size.x / size.y)};
}

std::string describe(Index index, Index size) {
  return size.y == 1 && size.z == 1 ? std::to_string(index.x)
                                    : fmt::format("({}, {}, {})", index.x, index.y, index.z);
}

}  // namespace

Executor::Executor(const kiln_emulator::Exports& kernel, const LaunchShape& shape,
                   const void* arguments, SharedMemory shared, const FindRegion& find_region,
                   Stacks& stacks)
    : kernel_(kernel),
      context_(*kernel.context),
      arguments_(arguments),
      shared_(shared),
      find_region_(find_region),
      stacks_(stacks) {
  context_.block_size = {shape.threads[0], shape.threads[1], shape.threads[2]};
  context_.grid_size = {shape.blocks[0], shape.blocks[1], shape.blocks[2]};
  context_.executor = this;
  context_.guard = [](void* self, const void* buffer, long long extent, long long offset,
                      int bytes) {
    static_cast<Executor*>(self)->guard(buffer, extent, offset, bytes, bytes);
  };
  context_.guard_element = [](void* self, const void* base, long long offset, int bytes) {
    static_cast<Executor*>(self)->guard(base, -1, offset, bytes, 1);
  };
  context_.gather = [](void* self, unsigned long long bits, int lane, unsigned long long members,
                       int line) -> unsigned long long {
    auto& executor = *static_cast<Executor*>(self);
    Thread& thread = *executor.current_;
    thread.sent = bits;
    thread.source_lane = lane;
    thread.members = members;
    executor.wait(Stop::gather, line);
    return thread.received;
  };
  context_.barrier = [](void* self, int line) {
    static_cast<Executor*>(self)->wait(Stop::barrier, line);
  };
  context_.shuffle = [](void* self, unsigned long long bits, int lane,
                        int line) -> unsigned long long {
    auto& executor = *static_cast<Executor*>(self);
    Thread& thread = *executor.current_;
    thread.sent = bits;
    thread.source_lane = lane;
    executor.wait(Stop::shuffle, line);
    return thread.received;
  };
  context_.fail_assertion = [](void* self, const char* condition, const char* file, int line) {
    auto& executor = *static_cast<Executor*>(self);
    executor.error_ = std::make_exception_ptr(
        Error(ErrorKind::fault,
              fmt::format("{}: {}:{}: assertion failed: {}", executor.place_of(*executor.current_),
                          file, line, condition)));
    executor.end_fiber();
  };
  threads_.resize(volume_of(context_.block_size));
  for (std::size_t number = 0; number < threads_.size(); ++number) {
    threads_[number].index = index_of(number, context_.block_size);
  }
}

Executor::~Executor() {
  for (const Thread& thread : threads_) {
    if (thread.stop != Stop::finished || (error_ && &thread == current_)) {
      clear_stack(thread.stack);
    }
  }
}

void Executor::run(std::uint64_t turn) {
  const std::uint64_t blocks = volume_of(context_.grid_size);
  for (std::uint64_t number = 0; number < blocks; ++number) {
    context_.block = index_of(turn % 2 == 0 ? number : blocks - 1 - number, context_.grid_size);
    run_block(turn + number);
  }
}

void Executor::run_block(std::uint64_t turn) {
  std::ranges::fill(shared_.fixed, static_cast<char>(kPoison));
  std::ranges::fill(shared_.dynamic, static_cast<char>(kPoison));
  stacks_in_use_ = 0;
  const std::size_t width = kernel_.wave;
  const std::size_t waves = (threads_.size() + width - 1) / width;
  for (std::uint64_t barriers = 0;; ++barriers) {
    Order order(waves, turn + barriers);
    for (std::size_t count = 0; count < waves; ++count) {
      const std::span rest = std::span(threads_).subspan(order.next() * width);
      run_wave(rest.first(std::min(width, rest.size())), turn + barriers, barriers > 0);
    }
    if (stacks_in_use_ == 0 || common_stop(threads_) == Stop::finished) {
      return;
    }
  }
}

/// Takes a wave to the next barrier, or to its end.
void Executor::run_wave(std::span<Thread> wave, std::uint64_t turn, bool started) {
  for (;; started = true) {
    order_.resize(wave.size());
    Order order(wave.size(), turn++);
    std::ranges::generate(order_, [&] { return &wave[order.next()]; });
    if (started) {
      resume_threads();
    } else {
      start_threads();
    }
    if (stacks_in_use_ != 0 && kernel_.user != nullptr) {
      serve_gathers(wave, turn);
    }
    if (stacks_in_use_ == 0 || common_stop(wave) != Stop::shuffle) {
      return;
    }
    exchange(wave);
  }
}

/// The lanes of a gather that can go ahead. One among the lanes that happen to be together waits
/// until no other can, and then the earliest line goes first, so that branches join again.
std::uint64_t Executor::ready_group(std::span<const Thread> wave) {
  const auto lanes_where = [&](const auto& holds) {
    std::uint64_t lanes = 0;
    for (std::size_t lane = 0; lane < wave.size(); ++lane) {
      lanes |= holds(wave[lane]) ? std::uint64_t{1} << lane : 0;
    }
    return lanes;
  };
  const std::uint64_t running =
      lanes_where([](const Thread& thread) { return thread.stop != Stop::finished; });
  const Thread* earliest = nullptr;
  for (const Thread& thread : wave) {
    if (thread.stop != Stop::gather) {
      continue;
    }
    if (thread.members == 0) {
      earliest = earliest == nullptr || thread.line < earliest->line ? &thread : earliest;
      continue;
    }
    const std::uint64_t waiting = lanes_where([&](const Thread& other) {
      return other.stop == Stop::gather && other.members == thread.members;
    });
    if ((thread.members & running & ~waiting) == 0) {
      return waiting;
    }
  }
  return lanes_where([&](const Thread& thread) {
    return earliest != nullptr && thread.stop == Stop::gather && thread.members == 0 &&
           thread.line == earliest->line;
  });
}

/// Runs a user's wave on until none of its lanes waits at a gather.
void Executor::serve_gathers(std::span<Thread> wave, std::uint64_t turn) {
  while (const std::uint64_t group = ready_group(wave)) {
    const auto is_member = [&](std::size_t lane) { return (group >> lane & 1U) != 0; };
    std::uint64_t ballot = 0;
    for (std::size_t lane = 0; lane < wave.size(); ++lane) {
      ballot |= is_member(lane) && wave[lane].sent != 0 ? std::uint64_t{1} << lane : 0;
    }
    order_.clear();
    Order order(wave.size(), turn++);
    for (std::size_t count = 0; count < wave.size(); ++count) {
      const std::size_t lane = order.next();
      if (!is_member(lane)) {
        continue;
      }
      Thread& thread = wave[lane];
      const std::size_t source = thread.source_lane & (kernel_.wave - 1);
      const std::uint64_t shuffled = is_member(source) ? wave[source].sent : ~std::uint64_t{0};
      thread.received = thread.source_lane == kiln_emulator::kBallot ? ballot : shuffled;
      order_.push_back(&thread);
    }
    resume_threads();
  }
  const auto stuck = std::ranges::find(wave, Stop::gather, &Thread::stop);
  if (stuck != wave.end()) {
    fail(ErrorKind::fault, "{}: not all lanes of mask {:#x} reach the shuffle or vote on line {}",
         place_of(*stuck), stuck->members, stuck->line);
  }
}

void Executor::start_threads() {
  for (next_ = 0; next_ < order_.size();) {
    const std::span<std::byte> stack = stacks_[stacks_in_use_];
    switch_to(make_fcontext(stack.data() + stack.size(), stack.size(), fiber_main), stack);
    if (current_->stop != Stop::finished) {
      ++stacks_in_use_;
    }
  }
}

void Executor::resume_threads() {
  next_ = order_.size();
  for (Thread* thread : order_) {
    current_ = thread;
    context_.thread = thread->index;
    switch_to(thread->fiber, thread->stack);
  }
}

void Executor::switch_to(Fiber fiber, StackBytes stack) {
  void* saved = nullptr;
  leave_stack(&saved, stack);
  const Fiber stopped = jump_fcontext(fiber, this).fctx;
  current_->fiber = stopped;
  current_->stack = enter_stack(saved);
  if (error_) {
    std::rethrow_exception(error_);
  }
}

Executor::Stop Executor::common_stop(std::span<const Thread> threads) const {
  const Thread& first = threads.front();
  const auto other = std::ranges::find_if(threads, [&](const Thread& thread) {
    return thread.stop != first.stop || thread.line != first.line;
  });
  if (other == threads.end()) {
    return first.stop;
  }
  const auto state_of = [](const Thread& thread) {
    return thread.stop == Stop::finished
               ? std::string("has returned")
               : fmt::format("waits at the {} on line {}",
                             thread.stop == Stop::barrier ? "barrier" : "shuffle", thread.line);
  };
  const bool shuffle = first.stop == Stop::shuffle || other->stop == Stop::shuffle;
  fail(ErrorKind::fault, "{}: not all threads reach a {}: this one {}, and thread {} {}",
       place_of(first), shuffle ? "shuffle" : "barrier", state_of(first),
       describe(other->index, context_.block_size), state_of(*other));
}

void Executor::exchange(std::span<Thread> wave) const {
  for (Thread& thread : wave) {
    const std::size_t lane = thread.source_lane & (kernel_.wave - 1);
    if (lane < wave.size()) {
      thread.received = wave[lane].sent;
    } else {
      std::memset(&thread.received, kPoison, sizeof thread.received);
    }
  }
}

void Executor::fiber_main(boost::context::detail::transfer_t from) {
  auto& self = *static_cast<Executor*>(from.data);
  self.scheduler_ = from.fctx;
  self.scheduler_stack_ = enter_stack(nullptr);
  while (self.next_ < self.order_.size()) {
    Thread& thread = *self.order_[self.next_++];
    self.current_ = &thread;
    self.context_.thread = thread.index;
    self.kernel_.run_thread(self.arguments_);
    thread.stop = Stop::finished;
    thread.line = 0;
  }
  self.end_fiber();
}

void Executor::end_fiber() {
  leave_stack(nullptr, scheduler_stack_);
  jump_fcontext(scheduler_, nullptr);
}

void Executor::wait(Stop stop, int line) {
  current_->stop = stop;
  current_->line = line;
  leave_stack(&current_->saved, scheduler_stack_);
  scheduler_ = jump_fcontext(scheduler_, nullptr).fctx;
  enter_stack(current_->saved);
}

void Executor::guard(const void* buffer, std::int64_t extent, std::int64_t offset, int bytes,
                     int alignment) {
  try {
    const bool shared = extent >= 0;
    if (!shared && !find_region_) {
      return;
    }
    const Region region =
        shared ? Region(static_cast<const std::byte*>(buffer), extent) : region_of(buffer);
    const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(buffer) + offset;
    // An address below the region wraps to a start far beyond it.
    const std::uintptr_t start = address - reinterpret_cast<std::uintptr_t>(region.data());
    if (start < region.size() && start + bytes <= region.size() &&
        (address & (alignment - 1)) == 0) {
      return;
    }
    fail_access(region, shared, static_cast<std::int64_t>(start), bytes);
  } catch (...) {
    error_ = std::current_exception();
  }
  // The exception is carried to the caller's stack, and this fiber is never resumed.
  end_fiber();
}

Region Executor::region_of(const void* pointer) {
  for (const KnownPointer& known : known_pointers_) {
    if (known.pointer == pointer) {
      return known.region;
    }
  }
  // A kernel that steps its pointers along has a new one for each access.
  constexpr std::size_t kMostKnown = 32;
  if (known_pointers_.size() == kMostKnown) {
    known_pointers_.clear();
  }
  known_pointers_.push_back({pointer, find_region_(pointer)});
  return known_pointers_.back().region;
}

void Executor::fail_access(Region region, bool shared, std::int64_t start, int bytes) const {
  if (region.data() == nullptr) {
    fail(ErrorKind::fault, "{}: an access through a pointer that is in no buffer",
         place_of(*current_));
  }
  const bool inside = start >= 0 && start <= std::ssize(region) - bytes;
  fail(ErrorKind::fault, "{}: {} access of {} bytes at byte {} of a {} buffer of {} bytes",
       place_of(*current_), inside ? "misaligned" : "out-of-bounds", bytes, start,
       shared ? "shared" : "global", region.size());
}

std::string Executor::place_of(const Thread& thread) const {
  return fmt::format("kernel {}, block {}, thread {}", kernel_.entry,
                     describe(context_.block, context_.grid_size),
                     describe(thread.index, context_.block_size));
}

}  // namespace kiln::runtime::emu
