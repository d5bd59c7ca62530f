// Runs kernel IR on this host, with nothing of the scheduler or the runtime in between.
#pragma once

#include <array>
#include <functional>
#include <vector>

#include "base/target.hpp"
#include "codegen/kernel/builder.hpp"
#include "runtime/cpu/llvm_part.hpp"
#include "tests/support/device.hpp"

namespace kiln::test {

/// A kernel whose parameters are all buffers.
class HostKernel {
 public:
  HostKernel(const Target& target, const std::function<void(codegen::Builder&)>& build);

  template <class... Buffers>
  void run(std::size_t blocks, Buffers&... buffers) const {
    const std::array<const void*, sizeof...(Buffers)> arguments = {std::data(buffers)...};
    object_.entry()(reinterpret_cast<const std::byte*>(arguments.data()), 0,
                    static_cast<std::int32_t>(blocks));
  }

 private:
  runtime::LoadedObject object_;
};

/// Each block applies `op` to `lanes` elements. The operands' buffers come before the result's.
HostKernel element_kernel(const Target& target, ir::ElementOp op, DType from, DType to, int lanes);

}  // namespace kiln::test
