// Having kernels compiled outside this process.
#pragma once

#include <exception>
#include <functional>
#include <mutex>
#include <span>
#include <string>

#include "codegen/lower.hpp"
#include "jit/remote/protocol.hpp"
#include "kiln/options.hpp"

namespace kiln::detail {

/// Takes an encoded KernelsRequest, and returns encoded binaries or throws.
using CompileDelegate = std::function<std::string(const std::string& request)>;

/// From now on every compile goes to `delegate`, and none is made in this process. `kiln serve`
/// sets it once, before it starts any thread.
void delegate_compiles(CompileDelegate delegate);
bool compiles_are_delegated();

/// Gets the kernels of one call from the delegate, or else the server. The first of a program to be
/// wanted brings the rest with it. Any thread may use it.
class RemoteKernels {
 public:
  /// It refers to all of these.
  RemoteKernels(const Options& all, const Target& target,
                std::span<const codegen::KernelSource> sources, bool fast_math)
      : all_(all), target_(target), sources_(sources), fast_math_(fast_math) {}

  /// Throws, saying why, if it can't be had.
  runtime::Binary get(const codegen::KernelSource& source);

 private:
  void ask_for_program(const codegen::Origin& origin);
  void ask_for_sources(bool emulated);
  void ask(const KernelsRequest& request);

  const Options& all_;
  const Target& target_;
  std::span<const codegen::KernelSource> sources_;
  bool fast_math_;

  std::mutex mutex_;
  ServedBinaries binaries_;
  std::exception_ptr failure_;  ///< After one, nothing more is asked.
};

}  // namespace kiln::detail
