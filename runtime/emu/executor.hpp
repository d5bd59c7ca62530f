#pragma once

#include <boost/context/detail/fcontext.hpp>
#include <cstdint>
#include <exception>
#include <span>
#include <string>
#include <vector>

#include "runtime/emu/memory.hpp"
#include "runtime/emu/module.hpp"
#include "runtime/emu/stack_switch.hpp"

namespace kiln::runtime::emu {

struct SharedMemory {
  std::span<char> fixed;
  std::span<char> dynamic;
};

/// One launch. Blocks run one after another. Between two barriers each wave runs alone, as far
/// ahead of the others as a GPU could let it, and between two shuffles so does each lane.
///
/// A fiber runs thread after thread until one has to wait, and only then is another started, so a
/// kernel that never waits switches twice a wave. Fibers are bare contexts, because those of a
/// failed launch are simply abandoned: a kernel's frames own nothing.
class Executor {
 public:
  Executor(const kiln_emulator::Exports& kernel, const LaunchShape& shape, const void* arguments,
           SharedMemory shared, const FindRegion& find_region, Stacks& stacks);
  ~Executor();

  /// The orders of blocks, waves and lanes follow from `turn`.
  void run(std::uint64_t turn);

 private:
  using Fiber = boost::context::detail::fcontext_t;

  enum class Stop : std::uint8_t { finished, barrier, shuffle, gather };

  struct Thread {
    kiln_emulator::Index index{};
    Stop stop = Stop::finished;
    int line = 0;  ///< Of the barrier or shuffle.
    Fiber fiber = nullptr;
    StackBytes stack;
    void* saved = nullptr;  ///< By `leave_stack`.
    int source_lane = 0;
    std::uint64_t members = 0;  ///< Of a gather.
    std::uint64_t sent = 0;
    std::uint64_t received = 0;
  };

  struct KnownPointer {
    const void* pointer;
    Region region;
  };

  // On the caller's stack.
  void run_block(std::uint64_t turn);
  void run_wave(std::span<Thread> wave, std::uint64_t turn, bool started);
  void start_threads();
  void resume_threads();
  void switch_to(Fiber fiber, StackBytes stack);
  Stop common_stop(std::span<const Thread> threads) const;
  void exchange(std::span<Thread> wave) const;
  void serve_gathers(std::span<Thread> wave, std::uint64_t turn);
  static std::uint64_t ready_group(std::span<const Thread> wave);

  // On a fiber.
  static void fiber_main(boost::context::detail::transfer_t from);
  void end_fiber();
  void wait(Stop stop, int line);
  void guard(const void* buffer, std::int64_t extent, std::int64_t offset, int bytes,
             int alignment);
  Region region_of(const void* pointer);
  [[noreturn]] void fail_access(Region region, bool shared, std::int64_t start, int bytes) const;

  std::string place_of(const Thread& thread) const;

  const kiln_emulator::Exports& kernel_;
  kiln_emulator::Context& context_;
  const void* arguments_;
  SharedMemory shared_;
  const FindRegion& find_region_;
  Stacks& stacks_;

  std::vector<Thread> threads_;
  std::vector<Thread*> order_;  ///< The running wave's threads.
  std::size_t next_ = 0;        ///< The first in `order_` that has not been started.
  Thread* current_ = nullptr;
  std::size_t stacks_in_use_ = 0;
  Fiber scheduler_ = nullptr;
  StackBytes scheduler_stack_;
  std::vector<KnownPointer> known_pointers_;
  std::exception_ptr error_;
};

}  // namespace kiln::runtime::emu
