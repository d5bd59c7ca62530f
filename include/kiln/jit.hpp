#pragma once

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/device.hpp"
#include "kiln/export.h"
#include "kiln/expr.hpp"
#include "kiln/tensor.hpp"

namespace kiln {

namespace detail {
class FunctionState;
class PlanState;
}  // namespace detail

/// One argument of a call: a tensor, or a number, which is passed to the kernels by value.
class KILN_API Argument {
 public:
  Argument(const Tensor& tensor);
  Argument(double value);
  Argument(std::int64_t value);
  Argument(bool value);
};

struct JitOptions {
  struct Dynamic {
    int arg = 0;
    int axis = 0;
    std::string name;
  };

  struct InPlace {
    int result = 0;
    int arg = 0;
  };

  /// The axes whose sizes are passed at run time. Any other size is compiled in.
  std::vector<Dynamic> dynamic;
  /// The results that are written over an argument.
  std::vector<InPlace> in_place;
  /// Where a call that has no tensor runs. The default is Device::best().
  std::optional<Device> device;
  bool fast_math = false;
  /// Off, each operation is a kernel of its own, which helps to find a fault.
  bool fuse = true;
};

/// A function made ready for one kind of call: the hot path.
class KILN_API Plan {
 public:
  /// Launches on `stream`, into the caller's dense `results`.
  void run(const Stream& stream, std::span<const Argument> arguments,
           std::span<const Tensor> results) const;
};

/// A program that is compiled for each kind of call that it meets. Copies share what was compiled.
class KILN_API Function {
 public:
  /// The `def` called `name` in `.kiln` text, or the last one.
  static Function parse(std::string_view text, std::string_view name = {},
                        const JitOptions& options = {});
  static Function load(const std::filesystem::path& file, std::string_view name = {},
                       const JitOptions& options = {});

  /// Launches on the device's default stream, or on `stream`, and returns new tensors.
  std::vector<Tensor> call(std::span<const Argument> arguments) const;
  std::vector<Tensor> call(const Stream& stream, std::span<const Argument> arguments) const;

  Plan prepare(std::span<const Argument> arguments) const;
};

/// What this process has done so far. `compiled` and `cache_hits` count kernel binaries.
struct Statistics {
  std::int64_t launches = 0;
  std::int64_t compiled = 0;
  std::int64_t cache_hits = 0;
  double compiler_seconds = 0;  ///< Spent inside NVRTC, hipRTC, LLVM or the host's compiler.
};

KILN_API Statistics statistics();

}  // namespace kiln
