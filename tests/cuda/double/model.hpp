// The state of the stand-in for libcuda. Work runs as late as the rules allow, which is when
// something waits for it, so a missing wait or an early reuse gives a wrong answer. A call that
// would be undefined with the real driver ends the process.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "tests/cuda/caller_api.hpp"

namespace kiln::cuda {

inline constexpr Result kInvalidValue{1};
inline constexpr Result kInvalidContext{201};
inline constexpr Result kUnsupportedPtxVersion{222};
inline constexpr Result kNotReady{600};
inline constexpr Result kLaunchOutOfResources{701};
inline constexpr Result kCaptureUnsupported{900};
inline constexpr Result kCaptureInvalidated{901};

/// Ends the process unless `holds`.
void demand(bool holds, const char* rule);

using Operation = std::function<void()>;

struct OpaqueContext {};

struct OpaqueFunction {
  bool loaded = true;
  int max_dynamic_shared_bytes = 48 << 10;
};

struct OpaqueModule : OpaqueFunction {};

struct OpaqueUserObject {
  OpaqueUserObject(void* pointer, HostFunction destroy) : pointer(pointer), destroy(destroy) {}
  ~OpaqueUserObject();

  void* pointer;
  HostFunction destroy;
};

struct OpaqueGraph {
  std::uint64_t id = 0;
  bool spoilt = false;
  std::vector<Operation> nodes;
  std::vector<std::shared_ptr<OpaqueUserObject>> objects;
};

struct OpaqueGraphExec : OpaqueGraph {};

struct OpaqueStream {
  void submit(Operation operation);
  void run_until(std::size_t count);
  void run_all() { run_until(finished + queue.size()); }

  std::deque<Operation> queue;
  std::size_t finished = 0;
  OpaqueGraph* capture = nullptr;
  bool destroyed = false;
};

struct OpaqueEvent {
  OpaqueStream* stream = nullptr;
  std::size_t position = 0;
};

struct Model {
  static constexpr std::size_t kMemoryBytes = std::size_t{3} << 30;

  static Model& get();

  OpaqueStream& stream(StreamHandle handle);
  void run_all();

  /// Whether `bytes` at `address` lie in one allocation that has not been freed.
  bool is_mapped(const void* address, std::size_t bytes) const;

  std::mutex mutex;
  OpaqueContext primary;
  OpaqueStream legacy;
  std::list<OpaqueStream> streams;
  std::list<OpaqueModule> modules;
  std::list<OpaqueEvent> events;
  std::map<std::uintptr_t, std::size_t> allocations;
  std::size_t allocated_bytes = 0;
  std::uint64_t captures_begun = 0;
};

struct ThreadState {
  std::vector<ContextHandle> contexts;
  CaptureMode mode = CaptureMode::global;
  OpaqueStream* default_stream = nullptr;
  bool in_callback = false;
};

ThreadState& this_thread();

/// Runs `body(model)` as a driver call that needs Kiln's context to be current.
Result in_context(const std::function<Result(Model&)>& body);

/// Likewise for a call that a capture in global mode forbids.
Result unsafe_in_capture(const std::function<Result(Model&)>& body);

}  // namespace kiln::cuda
