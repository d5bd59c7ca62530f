#include <fmt/format.h>

#include <array>
#include <string>

#include "bench/overheads/overheads.hpp"
#include "jit/from_graph.hpp"
#include "ops/program_text.hpp"

namespace kiln::bench {
namespace {

constexpr std::array<std::int64_t, 2> kNodeCounts = {1'000, 10'000};
constexpr std::int64_t kSize = 512;
constexpr int kRepeats = 3;

// A program is a list of steps. In a step, `last` is the value of the step before, and `c` is a
// constant of its own, so that no two kernels are the same.
struct Family {
  const char* name;
  const char* step;
  const char* result;  ///< From `last`, or from `all` of the steps' values.
};

constexpr std::array<Family, 7> kFamilies = {{
    {"elementwise", "{last} * {c} + abs({last})", "{last}"},
    {"norms", "({last} + silu(layer_norm({last}, w, w)) * {c}).T", "{last}"},
    {"scans", "cumsum({last} * {c}, axis=0)", "{last}"},
    {"views", "flip({last}, 0).T * {c}", "{last}"},
    {"one weight", "{last} - sum({last} * shared, axis=0) * {c}", "{last}"},
    {"many results", "x * {c} + max(x + {c})", "{all}"},
    {"many pieces", "x * {c} + w", "concatenate([{all}])"},
}};

std::string text_of(const Family& family, std::int64_t steps) {
  std::string text = "def f(x: f32[N, N], w: f32[N]):\n    shared = exp(w)\n    v0 = x\n";
  std::vector<std::string> names = {"v0"};
  for (std::int64_t step = 1; step <= steps; ++step) {
    const std::string value = fmt::format(fmt::runtime(family.step), fmt::arg("last", names.back()),
                                          fmt::arg("c", 1 / static_cast<double>(steps + step)));
    names.push_back(fmt::format("v{}", step));
    text += fmt::format("    {} = {}\n", names.back(), value);
  }
  const std::string all = fmt::to_string(fmt::join(names, ", "));
  return text + "    return " +
         fmt::format(fmt::runtime(family.result), fmt::arg("last", names.back()),
                     fmt::arg("all", all));
}

ir::Graph parse(const std::string& text) {
  return ops::parse_program(text, "<text>");
}

std::int64_t count_nodes(const ir::Graph& graph) {
  return std::ssize(ir::topological_order(graph.outputs));
}

std::string text_with_nodes(const Family& family, std::int64_t nodes) {
  const std::int64_t nodes_per_step =
      count_nodes(parse(text_of(family, 3))) - count_nodes(parse(text_of(family, 2)));
  return text_of(family, nodes / nodes_per_step);
}

template <class Work>
double least_milliseconds(const Work& work) {
  std::array<double, kRepeats> seconds = {};
  std::ranges::generate(seconds, [&] { return seconds_of(work); });
  return std::ranges::min(seconds) * 1e3;
}

}  // namespace

void large_graphs(const Device& device) {
  const Target target = parse_target(device.target());
  fmt::print("From the text of a large program to its source (ms)\n");
  fmt::print("  {:<14}{:>7}{:>9}{:>9}{:>9}{:>11}\n", "", "nodes", "kernels", "parse", "lower",
             "µs a node");
  for (const Family& family : kFamilies) {
    for (const std::int64_t wanted : kNodeCounts) {
      const std::string text = text_with_nodes(family, wanted);
      ir::Graph graph;
      codegen::Program program;
      const double parsing = least_milliseconds([&] { graph = parse(text); });
      const double lowering =
          least_milliseconds([&] { program = detail::lower_dense(graph, {{"N", kSize}}, target); });
      const std::int64_t nodes = count_nodes(graph);
      fmt::print("  {:<14}{:>7}{:>9}{:9.1f}{:9.1f}{:11.1f}\n", family.name, nodes,
                 program.kernels.size(), parsing, lowering,
                 (parsing + lowering) * 1e3 / static_cast<double>(nodes));
    }
  }
}

void large_compiles(const Device& device) {
  const Tensor x = zero_tensor({kSize, kSize}, f32, device);
  const Tensor w = zero_tensor({kSize}, f32, device);
  eval(-x);
  fmt::print("From the text of a large program to loaded kernels (ms)\n");
  fmt::print("  {:<14}{:>7}{:>9}{:>9}{:>11}{:>23}\n", "", "nodes", "kernels", "whole", "µs a node",
             "compiler, all threads");
  for (const Family& family : std::span(kFamilies).first(2)) {
    for (const std::int64_t wanted : kNodeCounts) {
      const std::string text = text_with_nodes(family, wanted);
      const Statistics before = statistics();
      const double seconds = seconds_of([&] { Function::parse(text).prepare(x, w); });
      const Statistics after = statistics();
      const std::int64_t nodes = count_nodes(parse(text));
      fmt::print("  {:<14}{:>7}{:>9}{:9.0f}{:11.1f}{:23.0f}\n", family.name, nodes,
                 after.compiled - before.compiled, seconds * 1e3,
                 seconds * 1e6 / static_cast<double>(nodes),
                 (after.compiler_seconds - before.compiler_seconds) * 1e3);
    }
  }
}

}  // namespace kiln::bench
