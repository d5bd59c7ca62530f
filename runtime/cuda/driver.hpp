// The loaded driver, and the scopes in which it is called.
//
// One rule holds all through this folder: a destructor never calls the driver, but leaves its
// handle for a later call to reuse or free. So anything may be released at exit, during a capture,
// or in the callback that tells of a graph's end, where driver calls are forbidden. That callback
// takes the locks that destructors take, so none of those is held across a driver call.
#pragma once

#include <string>
#include <string_view>

#include "base/fork.hpp"
#include "runtime/cuda/api.hpp"

namespace kiln::cuda {

/// The newest CUDA that the driver supports, such as 12040, or 0 if there is no driver. It does not
/// start the driver, so the process may still fork.
int installed_driver_version();

struct Driver : Api {
  /// Loads and starts the driver on first use. Throws, saying why, if it can't.
  static const Driver& get();

  /// Throws unless `result` is success. `action` completes "CUDA failed to ...".
  void check(Result result, std::string_view action) const {
    if (result != Result::success) [[unlikely]] {
      raise(result, action);
    }
  }

  void check_not_forked() const { started_in_.check("CUDA"); }

  /// The driver's own name and words for `result`.
  std::string describe(Result result) const;

  /// The newest CUDA that it supports, such as "13.0".
  std::string version() const;

  /// Whether a kernel may start before its predecessor ends, in a captured graph too.
  bool can_start_early = false;

 private:
  [[noreturn]] void raise(Result result, std::string_view action) const;

  ForkWatch started_in_;
};

/// The caller's own context, or a GPU's primary one, which the CUDA runtime and PyTorch use too.
struct Context {
  const Driver& driver;
  std::string name;  ///< "cuda:0".
  int device = 0;
  ContextHandle handle = nullptr;

  int attribute(DeviceAttribute which) const;
};

/// Makes a context current, and puts the caller's back afterwards.
class ContextScope {
 public:
  explicit ContextScope(const Context& context) : driver_(context.driver) {
    driver_.check_not_forked();
    ContextHandle current = nullptr;
    driver_.check(driver_.cuCtxGetCurrent(&current), "read the current context");
    pushed_ = current != context.handle;
    if (pushed_) {
      driver_.check(driver_.cuCtxPushCurrent_v2(context.handle), "make the context current");
    }
  }

  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;

  ~ContextScope() {
    if (pushed_) {
      ContextHandle popped = nullptr;
      driver_.cuCtxPopCurrent_v2(&popped);
    }
  }

 private:
  const Driver& driver_;
  bool pushed_ = false;
};

/// A ContextScope for allocating, loading and waiting. While any thread captures a graph in global
/// mode, the driver refuses such calls and spoils the capture, unless the calling thread says that
/// it means them to happen now, outside the graph.
class OutsideCapture {
 public:
  explicit OutsideCapture(const Context& context);
  OutsideCapture(const OutsideCapture&) = delete;
  OutsideCapture& operator=(const OutsideCapture&) = delete;
  ~OutsideCapture();

 private:
  ContextScope scope_;
  const Driver& driver_;
  CaptureMode other_mode_ = CaptureMode::relaxed;
};

}  // namespace kiln::cuda
