#include "ir/text/printer.hpp"
#include "jit/compilers/compiler.hpp"
#include "jit/from_graph.hpp"
#include "tools/command/program.hpp"
#include "tools/command/subcommands.hpp"

namespace kiln::command {
namespace {

void show_kernels(const codegen::Program& program, const Target& target, const Options& options,
                  Report& report) {
  report.json["sources"] = Json::array();
  for (const codegen::KernelSource& kernel : program.kernels) {
    const detail::CompileJob job = {.target = target,
                                    .source = kernel.text,
                                    .entry = kernel.entry,
                                    .fast_math = options.fast_math};
    const std::string text =
        options.stage == "asm" ? detail::compiler_for(target).assembly(job) : kernel.text;
    report.text += (report.text.empty() ? "" : "\n") + text;
    report.json["sources"].push_back({{"entry", kernel.entry}, {"text", text}});
  }
}

}  // namespace

Report emit(const Options& options) {
  const Target target = parse_target(options.target);
  const ir::Graph graph = read_program(options.program);
  // Sizes for only some of the dimensions would be ignored.
  if (!options.dimensions.empty()) {
    DimensionSizes(graph, options.dimensions).require_all();
  }
  Report report = {.json = {{"function", graph.name},
                            {"dimensions", dimension_names(graph)},
                            {"target", target.name},
                            {"stage", options.stage}}};
  if (options.stage == "ir") {
    report.text = ir::print_program(graph);
    report.json["text"] = report.text;
    return report;
  }
  const codegen::Program program =
      detail::lower_dense(graph, options.dimensions, target,
                          {.fast_math = options.fast_math, .explain = options.stage == "plan"});
  report.json["kernels"] = program.plan.launches.size();
  if (options.stage == "plan") {
    report.text = program.explanation;
    report.json["text"] = report.text;
  } else {
    show_kernels(program, target, options, report);
  }
  return report;
}

}  // namespace kiln::command
