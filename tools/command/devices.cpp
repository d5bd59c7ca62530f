#include <fmt/core.h>

#include "kiln/error.hpp"
#include "runtime/registry.hpp"
#include "tools/command/subcommands.hpp"

namespace kiln::command {
namespace {

void add_absence(std::string_view name, const std::string& reason, Report& report) {
  report.text += fmt::format("{:<8}none: {}\n", name, reason);
  report.json["unavailable"].push_back({{"name", name}, {"reason", reason}});
}

/// One device that won't open must not hide the others.
void add_device(const std::string& name, Report& report) {
  try {
    const runtime::Device& device = runtime::device_named(name);
    const double gibibytes = static_cast<double>(device.memory_bytes()) / (1 << 30);
    report.text += fmt::format("{:<8}{}, {:.1f} GiB, target {}\n", name, device.description(),
                               gibibytes, device.target().name);
    report.json["devices"].push_back({{"name", name},
                                      {"description", device.description()},
                                      {"target", device.target().name},
                                      {"memory_bytes", device.memory_bytes()}});
  } catch (const Error& error) {
    add_absence(name, error.what(), report);
  }
}

}  // namespace

Report list_devices(const Options& /*options*/) {
  Report report = {.json = {{"devices", Json::array()}, {"unavailable", Json::array()}}};
  const std::vector<runtime::BackendStatus> backends = runtime::gpu_backends();
  for (const auto& [prefix, discovery] : backends) {
    for (int number = 0; number < discovery.count; ++number) {
      add_device(fmt::format("{}:{}", prefix, number), report);
    }
  }
  add_device("cpu", report);
  for (const auto& [prefix, discovery] : backends) {
    if (discovery.count == 0) {
      add_absence(prefix, discovery.why_none, report);
    }
  }
  report.text += "emu:TARGET, such as emu:sm_80 or emu:gfx90a, runs GPU source on the CPU.\n";
  return report;
}

}  // namespace kiln::command
