// The state of the stand-in for libcuda. Work runs as late as the rules allow, which is when
// something waits for it, so a missing wait or an early reuse gives a wrong answer. A call that
// would be undefined with the real driver ends the process.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "tests/cuda/caller_api.hpp"
#include "tests/support/shareable_pages.hpp"

namespace kiln::cuda {

inline constexpr Result kDone = Result::success;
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

template <class T, class Value>
Result answer(T* out, Value value) {
  *out = value;
  return kDone;
}

struct OpaqueContext {
  int device = 0;
  unsigned long long id = 0;
  int retained = 0;
  OpaqueStream* legacy = nullptr;
};

/// The calling thread's.
ContextHandle current_context();

struct OpaqueFunction {
  ContextHandle context = current_context();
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

struct OpaqueGraphNode {
  FunctionHandle function = nullptr;
  Operation operation;
  std::vector<GraphNodeHandle> follows;
};

struct OpaqueGraph {
  std::uint64_t id = 0;
  bool spoilt = false;
  std::vector<Operation> nodes;
  std::vector<std::shared_ptr<OpaqueUserObject>> objects;
  /// The nodes that were added one by one. Only the graph that was created owns them.
  std::vector<std::weak_ptr<OpaqueGraphNode>> kernels;
  std::vector<std::shared_ptr<OpaqueGraphNode>> owned;
};

struct OpaqueGraphExec : OpaqueGraph {
  std::vector<FunctionHandle> functions;
};

struct OpaqueStream {
  void submit(Operation operation);
  void run_until(std::size_t count);
  void run_all() { run_until(finished + queue.size()); }

  ContextHandle context = current_context();
  std::deque<Operation> queue;
  std::size_t finished = 0;
  OpaqueGraph* capture = nullptr;
  bool is_blocking = false;
  bool destroyed = false;
};

struct OpaqueEvent {
  OpaqueStream* stream = nullptr;
  std::size_t position = 0;
  bool is_captured = false;
};

struct Allocation {
  enum class Kind : std::uint8_t { device, pinned, unified, imported };

  Kind kind = Kind::device;
  std::size_t bytes = 0;
  ContextHandle context = current_context();
  test::PagesHandle exported;
};

struct Model {
  static constexpr std::size_t kMemoryBytes = std::size_t{3} << 30;
  static constexpr int kDevices = 2;

  static Model& get();

  OpaqueStream& stream(StreamHandle handle);
  /// Whether a stream that is in order with the legacy one is capturing.
  bool has_blocking_capture() const;
  /// The current context's work.
  void run_all();

  /// The allocation that holds `bytes` at `address` and has not been freed, or null.
  const Allocation* find(const void* address, std::size_t bytes) const;
  bool is_mapped(const void* address, std::size_t bytes) const {
    return find(address, bytes) != nullptr;
  }

  std::mutex mutex;
  std::array<OpaqueContext, kDevices> primary = {{{0, 1}, {1, 2}}};
  unsigned long long contexts_made = kDevices;
  std::list<OpaqueStream> streams;
  std::list<OpaqueModule> modules;
  std::list<OpaqueEvent> events;
  std::map<std::uintptr_t, Allocation> allocations;
  std::array<std::size_t, kDevices> allocated_bytes = {};
  std::list<GraphExecHandle> executables;
  DoubleCounts counts;
  std::uint64_t captures_begun = 0;
};

struct ThreadState {
  std::vector<ContextHandle> contexts;
  CaptureMode mode = CaptureMode::global;
  OpaqueStream* default_stream = nullptr;
  bool in_callback = false;
};

ThreadState& this_thread();

/// Runs `body(model)` as a driver call that needs a context to be current.
Result in_context(const std::function<Result(Model&)>& body);

/// Likewise for a call that a capture in global mode forbids.
Result unsafe_in_capture(const std::function<Result(Model&)>& body);

Result submit(StreamHandle stream, const Operation& operation);

/// Checks a launch, and gives the work that it stands for.
Result kernel_operation(const KernelNode& launch, Operation& operation);

// NOLINTBEGIN(readability-identifier-naming): the names are the driver's.
extern "C" {
// Declared from Kiln's list, so that a definition of another type does not compile.
#define KILN_DECLARE(symbol, type) std::type_identity_t<type> symbol;
KILN_CUDA_ENTRY_POINTS(KILN_DECLARE)
KILN_CUDA_LATER_ENTRY_POINTS(KILN_DECLARE)
KILN_CUDA_CALLER_ENTRY_POINTS(KILN_DECLARE)
#undef KILN_DECLARE
}
// NOLINTEND(readability-identifier-naming)

}  // namespace kiln::cuda
