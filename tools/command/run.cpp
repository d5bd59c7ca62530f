#include <fmt/core.h>

#include <chrono>

#include "base/error.hpp"
#include "base/shape.hpp"
#include "ir/interpreter/compare.hpp"
#include "jit/access.hpp"
#include "runtime/io/array.hpp"
#include "tools/command/inputs.hpp"
#include "tools/command/outputs.hpp"
#include "tools/command/program.hpp"
#include "tools/command/subcommands.hpp"
#include "tools/command/summary.hpp"

namespace kiln::command {
namespace {

ir::HostArray host_array(const Tensor& tensor) {
  return {.dtype = tensor.dtype(), .shape = tensor.shape(), .bytes = tensor.to_bytes()};
}

ir::HostArray host_array(const Argument& argument, DType dtype) {
  if (const Tensor* tensor = detail::JitAccess::tensor(argument)) {
    return host_array(*tensor);
  }
  ir::HostArray number = ir::HostArray::zeros(dtype, {});
  number.set(0, detail::JitAccess::number(argument).cast(dtype));
  return number;
}

void check(const ir::Graph& graph, std::span<const Argument> arguments,
           std::span<const Tensor> results, bool fast_math, Report& report) {
  std::vector<ir::HostArray> inputs;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    inputs.push_back(host_array(arguments[i], graph.inputs[i]->dtype));
  }
  std::vector<ir::HostArray> outputs;
  for (const Tensor& result : results) {
    outputs.push_back(host_array(result));
  }
  const std::vector<ir::Comparison> comparisons =
      ir::compare_with_interpreter(graph, inputs, outputs, fast_math);
  for (std::size_t i = 0; i < comparisons.size(); ++i) {
    const ir::Comparison& comparison = comparisons[i];
    report.json["results"][i]["mismatches"] = comparison.mismatches;
    report.json["results"][i]["max_error"] = comparison.max_error;
    const std::string line = fmt::format("check {}: {}\n", result_name(i), comparison.report);
    (comparison.agrees ? report.text : report.failure) += line;
  }
  report.json["check"] = report.failure.empty() ? "passed" : "failed";
  if (report.failure.empty()) {
    report.text += "check passed\n";
  } else {
    report.failure += "check failed: the results differ from the interpreter's, and are not saved";
  }
}

Report describe_call(const ir::Graph& graph, const Device& device, double seconds) {
  const Statistics counts = statistics();
  return {.text = fmt::format("{} on {}: {} kernel{}, {} compiled, {} from the cache, {:.1f} ms\n",
                              graph.name, device.name(), counts.launches,
                              counts.launches == 1 ? "" : "s", counts.compiled, counts.cache_hits,
                              seconds * 1e3),
          .json = {{"function", graph.name},
                   {"device", device.name()},
                   {"target", device.target()},
                   {"kernels", counts.launches},
                   {"compiled", counts.compiled},
                   {"cache_hits", counts.cache_hits},
                   {"seconds", seconds},
                   {"compiler_seconds", counts.compiler_seconds},
                   {"results", Json::array()}}};
}

void describe_results(std::span<const Tensor> results, const Options& options, Report& report) {
  for (std::size_t i = 0; i < results.size(); ++i) {
    const Tensor& result = results[i];
    report.json["results"].push_back({{"name", result_name(i)},
                                      {"dtype", dtype_name(result.dtype())},
                                      {"shape", result.shape()}});
    if (options.outputs.empty() && !options.json) {
      report.text += fmt::format("{}: {} = {}\n", result_name(i),
                                 type_text(result.dtype(), result.shape()), summarise(result));
    }
  }
}

void save_results(std::span<const Tensor> results, std::span<const std::string> paths,
                  Report& report) {
  write_outputs(paths, results);
  for (std::size_t i = 0; i < results.size(); ++i) {
    const std::string& path = paths[paths.size() == 1 ? 0 : i];
    const DType dtype = results[i].dtype();
    const DType stored = is_npy(path) ? io::numpy_dtype(dtype) : dtype;
    report.json["results"][i]["file"] = path;
    report.text += fmt::format(
        "{}: {} saved in {}{}\n", result_name(i), type_text(dtype, results[i].shape()), path,
        stored == dtype ? "" : fmt::format(", widened to {}", dtype_name(stored)));
  }
}

}  // namespace

Report run(const Options& options) {
  const Device device = chosen_device(options);
  const auto [program, function] = read_callable(options, device);
  const ir::Graph& graph = program.graph;
  check_output_count(options.outputs, graph.outputs.size());
  if (options.check && program.bundled) {
    fail(ErrorKind::argument, "--check needs the source: name the .kiln file, and add --bundle");
  }
  const std::vector<Argument> arguments = gather_arguments(graph, options, device);

  const auto start = std::chrono::steady_clock::now();
  const std::vector<Tensor> results = function.call(arguments);
  device.synchronize();
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;

  Report report = describe_call(graph, device, elapsed.count());
  describe_results(results, options, report);
  if (options.check) {
    check(graph, arguments, results, options.fast_math, report);
  }
  if (!options.outputs.empty() && report.failure.empty()) {
    save_results(results, options.outputs, report);
  }
  return report;
}

}  // namespace kiln::command
