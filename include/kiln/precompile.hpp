// Compiling before the first call, and hearing of every compilation.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "kiln/export.h"
#include "kiln/jit.hpp"

namespace kiln {

namespace detail {
class PrecompileJob;
}  // namespace detail

/// The sizes that a named dimension may have, both ends included.
struct SizeRange {
  std::int64_t min = 0;
  std::int64_t max = 0;
};

/// By the dimensions' names.
using SizeRanges = std::map<std::string, SizeRange>;

/// How far some compiling has come. The totals grow until every variant has been found.
struct CompileProgress {
  std::int64_t variants = 0;
  std::int64_t kernels = 0;  ///< The binaries that those variants need.
  std::int64_t ready = 0;    ///< Of those, how many have been compiled or found in the cache.
};

struct PrecompileOptions {
  /// A dimension that is not here has the size that it has in the example.
  SizeRanges dimensions;
  /// Where there is no example tensor. The default is the function's own, else Device::best().
  std::optional<Device> device;
  /// Returns at once, and compiles on other threads. The function may be called meanwhile.
  bool background = false;
};

/// The work of one `precompile`. Dropping the last copy abandons what has not yet begun.
class KILN_API Precompilation {
 public:
  /// It never waits.
  bool is_done() const;

  /// Waits for the end, and throws if it failed.
  void wait() const;

  CompileProgress progress() const;

 private:
  friend struct detail::JitAccess;
  explicit Precompilation(std::shared_ptr<detail::PrecompileJob> job) : job_(std::move(job)) {}

  std::shared_ptr<detail::PrecompileJob> job_;
};

/// Compiles and loads every variant that `function` can need for calls like `example`, at any sizes
/// in the ranges. Such calls then never wait for a compiler. Nothing is launched.
KILN_API Precompilation precompile(const Function& function, ListView<Argument> example,
                                   const PrecompileOptions& options = {});

/// The same for program text, which needs no example: dense tensors, and numbers for rank 0.
KILN_API Precompilation precompile(const Function& function, const PrecompileOptions& options = {});

/// One run of a compiler.
struct CompileEvent {
  std::string kernel;
  std::string target;
  double seconds = 0;
};

/// While it lives, `callback` hears of every compilation in the process, in the thread that made
/// it, one at a time. What the callback throws becomes a warning.
class KILN_API CompileListener {
 public:
  explicit CompileListener(std::function<void(const CompileEvent&)> callback);
  CompileListener(const CompileListener&) = delete;
  CompileListener& operator=(const CompileListener&) = delete;
  ~CompileListener();

 private:
  std::uint64_t serial_ = 0;
};

}  // namespace kiln
