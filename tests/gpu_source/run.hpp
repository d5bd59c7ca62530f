#pragma once

#include "codegen/gpu_source/printer.hpp"
#include "tests/emulator/harness.hpp"
#include "tests/gpu_source/kernels.hpp"

namespace kiln::test {

inline EmulatedKernel emulate(runtime::Device& device, const codegen::Kernel& kernel) {
  return {device, codegen::print_gpu_source(kernel, device.target()), kernel.name};
}

}  // namespace kiln::test
