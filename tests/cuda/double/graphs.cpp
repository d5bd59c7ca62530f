// The double's graphs. CUDA_DOUBLE_FAIL=graph makes it refuse to instantiate or update one.
#include <algorithm>
#include <cstdlib>
#include <string_view>

#include "tests/cuda/double/model.hpp"

namespace kiln::cuda {
namespace {

bool graphs_should_fail() {
  const char* kind = std::getenv("CUDA_DOUBLE_FAIL");
  return kind != nullptr && std::string_view(kind) == "graph";
}

std::size_t position_of(const OpaqueGraph& graph, GraphNodeHandle node) {
  const auto found = std::ranges::find_if(
      graph.kernels, [&](const auto& known) { return known.lock().get() == node; });
  demand(found != graph.kernels.end(), "a node is its graph's, and that graph still exists");
  return found - graph.kernels.begin();
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are the driver's.
extern "C" {

Result cuGraphCreate(GraphHandle* graph, unsigned flags) {
  demand(flags == 0, "a graph has no flags");
  return in_context([&](Model& model) {
    ++model.counts.graphs_built;
    ++model.counts.graphs_alive;
    return answer(graph, new OpaqueGraph);
  });
}

Result cuGraphAddKernelNode_v2(GraphNodeHandle* node, GraphHandle graph,
                               const GraphNodeHandle* follows, std::size_t count,
                               const KernelNode* launch) {
  return in_context([&](Model&) {
    auto added = std::make_shared<OpaqueGraphNode>();
    added->function = launch->function;
    added->follows.assign(follows, follows + count);
    if (const Result result = kernel_operation(*launch, added->operation); result != kDone) {
      return result;
    }
    graph->kernels.push_back(added);
    graph->owned.push_back(added);
    return answer(node, added.get());
  });
}

Result cuGraphAddDependencies_v2(GraphHandle graph, const GraphNodeHandle* from,
                                 const GraphNodeHandle* to, const GraphEdge* edge,
                                 std::size_t count) {
  return in_context([&](Model& model) {
    demand(count == 1 && position_of(*graph, *from) < position_of(*graph, *to),
           "an edge runs forwards");
    demand(edge->type == kDependencyProgrammatic && edge->from_port == kPortProgrammatic &&
               edge->to_port == 0 && edge->reserved == GraphEdge().reserved,
           "an edge that is added later is a programmatic one");
    (*to)->follows.push_back(*from);
    ++model.counts.early_edges;
    return kDone;
  });
}

Result cuGraphGetNodes(GraphHandle graph, GraphNodeHandle*, std::size_t* count) {
  return answer(count, graph->nodes.size());
}

Result cuGraphInstantiateWithFlags(GraphExecHandle* replay, GraphHandle graph, unsigned long long) {
  return unsafe_in_capture([&](Model& model) {
    if (graphs_should_fail()) {
      return Result::out_of_memory;
    }
    auto* made = new OpaqueGraphExec{*graph, {}};
    made->owned.clear();
    std::vector<GraphNodeHandle> last;
    for (const std::shared_ptr<OpaqueGraphNode>& node : graph->owned) {
      demand(node->follows == last, "each kernel follows just the one before it");
      last = {node.get()};
      made->nodes.push_back(node->operation);
      made->functions.push_back(node->function);
    }
    model.executables.push_back(made);
    return answer(replay, made);
  });
}

Result cuGraphExecKernelNodeSetParams_v2(GraphExecHandle replay, GraphNodeHandle node,
                                         const KernelNode* launch) {
  return unsafe_in_capture([&](Model& model) {
    const std::size_t position = position_of(*replay, node);
    demand(launch->function == replay->functions[position], "a node keeps its kernel");
    ++model.counts.node_updates;
    return graphs_should_fail() ? kInvalidValue
                                : kernel_operation(*launch, replay->nodes[position]);
  });
}

Result cuGraphLaunch(GraphExecHandle replay, StreamHandle stream) {
  return in_context([&](Model& model) {
    demand(model.stream(stream).capture == nullptr, "a graph is not launched into a capture");
    ++model.counts.graph_launches;
    model.stream(stream).submit([graph = *replay] {
      for (const Operation& node : graph.nodes) {
        node();
      }
    });
    return kDone;
  });
}

Result cuGraphDestroy(GraphHandle graph) {
  return in_context([&](Model& model) {
    model.counts.graphs_alive -= graph->id == 0 ? 1 : 0;
    delete graph;
    return kDone;
  });
}

Result cuGraphExecDestroy(GraphExecHandle replay) {
  return in_context([&](Model& model) {
    demand(std::erase(model.executables, replay) == 1, "a graph is destroyed once");
    delete replay;
    return kDone;
  });
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

}  // namespace kiln::cuda
