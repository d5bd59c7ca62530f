#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/cuda/stream.hpp"
#include "runtime/device.hpp"

namespace kiln::cuda {

/// A chain of kernel nodes. It is built node by node and not captured, because while a capture is
/// open any other thread of the caller's that waits for the device fails.
class CudaGraph final : public runtime::LaunchGraph {
 public:
  CudaGraph(Gpu& gpu, std::span<const runtime::KernelLaunch> launches);
  CudaGraph(const CudaGraph&) = delete;
  CudaGraph& operator=(const CudaGraph&) = delete;
  ~CudaGraph() override { gpu_.retired_graphs.add(handles_); }

  void update(std::size_t position, const runtime::KernelLaunch& launch) override;
  void launch(runtime::Stream& stream) override;

  /// Frees what destructors have left. The driver lets a graph that is running finish.
  static void destroy_retired(Gpu& gpu);

 private:
  void append(const runtime::KernelLaunch& launch);

  Gpu& gpu_;
  const Driver& driver_;
  GraphHandles handles_;
  std::vector<GraphNodeHandle> nodes_;
  /// Released after the graph has been retired, so that it is destroyed before they are unloaded.
  std::vector<std::shared_ptr<const runtime::Kernel>> kernels_;
};

}  // namespace kiln::cuda
