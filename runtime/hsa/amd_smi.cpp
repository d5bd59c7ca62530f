// All that Kiln uses of AMD SMI, as ROCm 6.1 to 7 have it. Every call returns 0 for success.
#include <array>
#include <cstdint>
#include <cstdlib>

#include "base/error.hpp"
#include "runtime/hsa/rocm.hpp"
#include "runtime/sensors.hpp"

namespace kiln::runtime {
namespace {

/// Its structs grow from release to release. What is read here is in their first two words.
struct alignas(8) SmiAnswer {
  std::array<std::uint32_t, 256> words = {};
};

/// What a card does not report has all of its 16 or 32 bits set.
constexpr std::uint32_t kNotReported = 0xffff;

Library start_amd_smi() {
  const std::array<std::string, 3> names = {"libamd_smi.so.26", "libamd_smi.so.25",
                                            "libamd_smi.so.24"};
  Library library = open_rocm_library("AMD SMI", names);
  constexpr std::uint64_t kGpus = 2;
  if (const int status = library.get<int(std::uint64_t)>("amdsmi_init")(kGpus); status != 0) {
    fail(ErrorKind::unavailable, "AMD SMI did not start: status {}", status);
  }
  return library;
}

/// From "domain:bus:device.function".
std::uint64_t packed_bus_address(const std::string& text) {
  std::uint64_t packed = 0;
  const char* rest = text.c_str();
  for (const unsigned bits : {48U, 8U, 5U, 3U}) {
    char* end = nullptr;
    packed = packed << bits | std::strtoull(rest, &end, 16);
    rest = *end != '\0' ? end + 1 : end;
  }
  return packed;
}

}  // namespace

SensorReadings read_amd_smi(const std::string& pci_address) {
  static const Library smi = start_amd_smi();
  void* card = nullptr;
  const auto find = smi.get<int(std::uint64_t, void**)>("amdsmi_get_processor_handle_from_bdf");
  if (const int status = find(packed_bus_address(pci_address), &card); status != 0) {
    fail(ErrorKind::unavailable, "AMD SMI can't open the GPU at {}: status {}", pci_address,
         status);
  }
  SensorReadings readings;
  SmiAnswer load;
  if (smi.get<int(void*, SmiAnswer*)>("amdsmi_get_gpu_activity")(card, &load) == 0 &&
      load.words[0] < kNotReported) {
    readings.load_percent = static_cast<int>(load.words[0]);
  }
  // Instinct cards have no sensor at the edge.
  constexpr int kEdge = 0;
  constexpr int kHottestSpot = 1;
  constexpr int kCurrent = 0;
  const auto temperature = smi.get<int(void*, int, int, std::int64_t*)>("amdsmi_get_temp_metric");
  for (const int sensor : {kEdge, kHottestSpot}) {
    std::int64_t celsius = 0;
    if (!readings.celsius && temperature(card, sensor, kCurrent, &celsius) == 0 &&
        celsius < kNotReported) {
      readings.celsius = static_cast<int>(celsius);
    }
  }
  // Later releases start with the one figure that the card has. Earlier ones start with the
  // current power, and then the average.
  SmiAnswer power;
  if (smi.get<int(void*, SmiAnswer*)>("amdsmi_get_power_info")(card, &power) == 0) {
    for (const std::uint32_t watts : {power.words[0], power.words[1]}) {
      if (!readings.watts && watts > 0 && watts < kNotReported) {
        readings.watts = watts;
      }
    }
  }
  return readings;
}

}  // namespace kiln::runtime
