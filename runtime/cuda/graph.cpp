#include "runtime/cuda/graph.hpp"

#include "runtime/cuda/arguments.hpp"
#include "runtime/cuda/kernel.hpp"

namespace kiln::cuda {
namespace {

KernelNode node_for(const runtime::KernelLaunch& launch, DriverArguments& arguments) {
  const auto& kernel = static_cast<const CudaKernel&>(*launch.kernel);
  if (launch.shape.dynamic_shared_bytes > 0) {
    kernel.allow_large_shared_memory();
  }
  // A kernel that runs in clusters declares their size itself, with __cluster_dims__.
  return {.function = kernel.function(),
          .blocks = launch.shape.blocks,
          .threads = launch.shape.threads,
          .dynamic_shared_bytes = launch.shape.dynamic_shared_bytes,
          .parameters = arguments.each(),
          .extra = arguments.together()};
}

}  // namespace

CudaGraph::CudaGraph(Gpu& gpu, std::span<const runtime::KernelLaunch> launches)
    : gpu_(gpu), driver_(gpu.context.driver) {
  destroy_retired(gpu);
  const OutsideCapture scope(gpu.context);
  driver_.check(driver_.cuGraphCreate(&handles_.graph, 0), "create a graph");
  try {
    for (const runtime::KernelLaunch& launch : launches) {
      append(launch);
    }
    GraphExecHandle executable = nullptr;
    driver_.check(driver_.cuGraphInstantiateWithFlags(&executable, handles_.graph, 0),
                  "make a graph ready to run");
    handles_.executable = executable;
  } catch (...) {
    gpu.retired_graphs.add(handles_);
    throw;
  }
}

void CudaGraph::append(const runtime::KernelLaunch& launch) {
  kernels_.push_back(launch.kernel->shared_from_this());
  DriverArguments arguments(launch.shape, launch.arguments);
  const KernelNode description = node_for(launch, arguments);
  const bool overlaps = !nodes_.empty() && launch.shape.starts_early && driver_.can_start_early;
  const bool follows = !nodes_.empty() && !overlaps;
  GraphNodeHandle node = nullptr;
  driver_.check(
      driver_.cuGraphAddKernelNode_v2(&node, handles_.graph, follows ? &nodes_.back() : nullptr,
                                      follows ? 1 : 0, &description),
      "add a kernel to a graph");
  if (overlaps) {
    const GraphEdge edge = {.from_port = kPortProgrammatic, .type = kDependencyProgrammatic};
    driver_.check(
        driver_.cuGraphAddDependencies_v2(handles_.graph, &nodes_.back(), &node, &edge, 1),
        "let a graph's kernel start early");
  }
  nodes_.push_back(node);
}

void CudaGraph::update(std::size_t position, const runtime::KernelLaunch& launch) {
  const OutsideCapture scope(gpu_.context);
  DriverArguments arguments(launch.shape, launch.arguments);
  const KernelNode description = node_for(launch, arguments);
  driver_.check(driver_.cuGraphExecKernelNodeSetParams_v2(handles_.executable, nodes_[position],
                                                          &description),
                "change a graph's kernel");
}

void CudaGraph::launch(runtime::Stream& stream) {
  static_cast<CudaStream&>(stream).launch_graph(handles_.executable);
}

void CudaGraph::destroy_retired(Gpu& gpu) {
  const Driver& driver = gpu.context.driver;
  while (const std::optional<GraphHandles> retired = gpu.retired_graphs.take()) {
    const OutsideCapture scope(gpu.context);
    if (retired->executable != nullptr) {
      driver.check(driver.cuGraphExecDestroy(retired->executable), "destroy a graph");
    }
    driver.check(driver.cuGraphDestroy(retired->graph), "destroy a graph");
  }
}

}  // namespace kiln::cuda
