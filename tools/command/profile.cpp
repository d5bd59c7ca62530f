#include "kiln/profile.hpp"

#include <fmt/format.h>

#include "base/files.hpp"
#include "jit/profile/summary.hpp"
#include "tools/command/inputs.hpp"
#include "tools/command/program.hpp"
#include "tools/command/subcommands.hpp"

namespace kiln::command {
namespace {

Json describe_summary(const profiling::KernelSummary& kernel) {
  const ProfiledLaunch& launch = kernel.typical;
  const auto if_known = [](auto figure) { return figure > 0 ? Json(figure) : Json(); };
  return {{"kernel", launch.kernel},
          {"computes", launch.computes},
          {"schedule", launch.schedule},
          {"launches", kernel.launches},
          {"seconds", launch.seconds},
          {"total_seconds", kernel.total_seconds},
          {"bytes", launch.bytes},
          {"operations", launch.operations},
          {"share_of_ceiling", if_known(launch.share_of_ceiling())},
          {"ceiling",
           {{"bytes_per_second", if_known(launch.ceiling.bytes_per_second)},
            {"operations_per_second", if_known(launch.ceiling.operations_per_second)},
            {"measured", launch.ceiling.measured}}},
          {"blocks", launch.blocks},
          {"threads", launch.threads},
          {"registers", if_known(launch.registers)},
          {"shared_bytes", launch.shared_bytes}};
}

}  // namespace

Report profile(const Options& options) {
  const Device device = chosen_device(options);
  const auto [program, function] = read_callable(options, device);
  Options drawing = options;
  drawing.random = true;
  const std::vector<Argument> arguments = gather_arguments(program.graph, drawing, device);
  // The first call compiles, and touches every page.
  const std::vector<Tensor> results = function.call(arguments);
  const Plan plan = function.prepare(arguments);
  device.synchronize();

  Profiler profiler;
  for (int call = 0; call < options.profile.calls; ++call) {
    plan.run(device.default_stream(), arguments, results);
  }
  const Profile found = profiler.stop();
  device.synchronize();

  Report report = {.text = fmt::format("{} on {} ({})\n{}", program.graph.name, device.name(),
                                       device.description(), found.to_text()),
                   .json = {{"function", program.graph.name},
                            {"device", device.name()},
                            {"description", device.description()},
                            {"calls", options.profile.calls},
                            {"kernels", Json::array()}}};
  for (const profiling::KernelSummary& kernel : profiling::summarise(found)) {
    report.json["kernels"].push_back(describe_summary(kernel));
  }
  if (const std::string& file = options.profile.trace; !file.empty()) {
    write_file(file, found.to_trace());
    report.text += fmt::format("The trace, for ui.perfetto.dev, is in {}\n", file);
  }
  if (const std::string& file = options.profile.html; !file.empty()) {
    write_file(file, found.to_html());
    report.text += fmt::format("The report is in {}\n", file);
  }
  return report;
}

}  // namespace kiln::command
