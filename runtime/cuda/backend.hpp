#pragma once

#include <memory>

#include "runtime/device.hpp"

namespace kiln::runtime {

Discovery discover_cuda();
std::unique_ptr<Device> open_cuda(int ordinal);

/// As the driver states them. A figure that it does not know is 0.
struct CudaClocks {
  double hertz = 0;
  double memory_bytes_per_second = 0;
};

/// For a device that `open_cuda` has made.
CudaClocks cuda_clocks(const Device& device);

/// False for any stream that is not CUDA's.
bool is_capturing_graph(const Stream& stream);

struct CallersContext {
  void* handle = nullptr;
  int device = 0;  ///< The driver's handle.
  int ordinal = 0;
  bool is_primary = false;
  std::string name;  ///< Of its Device.
};

CallersContext identify_cuda_context(void* handle);
std::unique_ptr<Device> open_cuda_context(const CallersContext& context);

}  // namespace kiln::runtime
