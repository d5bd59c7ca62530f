#include "base/error.hpp"
#include "ir/text/printer.hpp"
#include "jit/call_checks.hpp"
#include "jit/from_graph.hpp"
#include "jit/kernel_cache.hpp"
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
    const std::string text = options.stage == "asm" ? detail::build_assembly(job) : kernel.text;
    report.text += (report.text.empty() ? "" : "\n") + text;
    report.json["sources"].push_back({{"entry", kernel.entry}, {"text", text}});
  }
}

}  // namespace

Report emit(const Options& options) {
  if (is_kernel_file(split_program_word(options.program).first)) {
    return emit_kernel(options);
  }
  if (!options.defines.empty() || !options.include_folders.empty()) {
    fail(ErrorKind::argument, "-D and -I are for .cu and .hip files, and {} is not one",
         options.program);
  }
  const Target target = parse_target(options.target);
  const detail::Program parsed = read_program(options.program);
  const ir::Graph& graph = parsed.graph;
  // Sizes for only some of the dimensions would be ignored.
  if (!options.dimensions.empty()) {
    DimensionSizes(graph, options.dimensions).require_all();
    detail::check_requirements(parsed, options.dimensions);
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
  const codegen::Program program = detail::lower_dense(graph, options.dimensions, target,
                                                       {.fast_math = options.fast_math,
                                                        .explain = options.stage == "plan",
                                                        .checks = options.checks});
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
