#include <fmt/core.h>

#include "kiln/error.hpp"
#include "runtime/registry.hpp"
#include "runtime/sensors.hpp"
#include "tools/command/subcommands.hpp"

namespace kiln::command {
namespace {

void add_absence(std::string_view name, const std::string& reason, Report& report) {
  report.text += fmt::format("{:<8}none: {}\n", name, reason);
  report.json["unavailable"].push_back({{"name", name}, {"reason", reason}});
}

double gibibytes(std::size_t bytes) {
  return static_cast<double>(bytes) / (1 << 30);
}

template <class T>
Json reading_or_null(const std::optional<T>& reading) {
  return reading ? Json(*reading) : Json();
}

std::string sensors_text(const runtime::SensorReadings& sensors) {
  std::string text;
  if (sensors.load_percent) {
    text += fmt::format(", load {}%", *sensors.load_percent);
  }
  if (sensors.celsius) {
    text += fmt::format(", {} C", *sensors.celsius);
  }
  if (sensors.watts) {
    text += fmt::format(", {:.0f} W", *sensors.watts);
  }
  return sensors.why_none.empty() ? text : "; no sensors: " + sensors.why_none;
}

/// One device that won't open must not hide the others.
void add_device(const std::string& name, Report& report) {
  try {
    const runtime::Device& device = runtime::device_named(name);
    const std::size_t free_bytes = device.free_bytes();
    const runtime::SensorReadings sensors = runtime::read_sensors(device);
    report.text +=
        fmt::format("{:<8}{}, target {}\n{:8}{:.1f} of {:.1f} GiB free{}\n", name,
                    device.description(), device.target().name, "", gibibytes(free_bytes),
                    gibibytes(device.memory_bytes()), sensors_text(sensors));
    report.json["devices"].push_back({{"name", name},
                                      {"description", device.description()},
                                      {"target", device.target().name},
                                      {"memory_bytes", device.memory_bytes()},
                                      {"free_bytes", free_bytes},
                                      {"load_percent", reading_or_null(sensors.load_percent)},
                                      {"temperature_celsius", reading_or_null(sensors.celsius)},
                                      {"power_watts", reading_or_null(sensors.watts)}});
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
