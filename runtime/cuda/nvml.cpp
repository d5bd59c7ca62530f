// All that Kiln uses of NVML, which comes with NVIDIA's driver. Every call returns 0 for success.
#include <array>

#include "base/error.hpp"
#include "base/library.hpp"
#include "runtime/sensors.hpp"

namespace kiln::runtime {
namespace {

Library start_nvml() {
  const std::array<std::string, 2> candidates = {"libnvidia-ml.so.1",
                                                 "/usr/local/nvidia/lib64/libnvidia-ml.so.1"};
  Library library = Library::open("NVML", candidates);
  if (const int status = library.get<int()>("nvmlInit_v2")(); status != 0) {
    fail(ErrorKind::unavailable, "NVML did not start: {}",
         library.get<const char*(int)>("nvmlErrorString")(status));
  }
  return library;
}

}  // namespace

SensorReadings read_nvml(const std::string& pci_address) {
  static const Library nvml = start_nvml();
  void* card = nullptr;
  const auto find = nvml.get<int(const char*, void**)>("nvmlDeviceGetHandleByPciBusId_v2");
  if (const int status = find(pci_address.c_str(), &card); status != 0) {
    fail(ErrorKind::unavailable, "NVML can't open the GPU at {}: {}", pci_address,
         nvml.get<const char*(int)>("nvmlErrorString")(status));
  }
  SensorReadings readings;
  struct Load {
    unsigned kernels;
    unsigned memory;
  } load = {};
  if (nvml.get<int(void*, Load*)>("nvmlDeviceGetUtilizationRates")(card, &load) == 0) {
    readings.load_percent = static_cast<int>(load.kernels);
  }
  constexpr int kDieSensor = 0;
  unsigned celsius = 0;
  // It is deprecated, so a later driver may lack it.
  const auto temperature = nvml.find<int(void*, int, unsigned*)>("nvmlDeviceGetTemperature");
  if (temperature != nullptr && temperature(card, kDieSensor, &celsius) == 0) {
    readings.celsius = static_cast<int>(celsius);
  }
  unsigned milliwatts = 0;
  if (nvml.get<int(void*, unsigned*)>("nvmlDeviceGetPowerUsage")(card, &milliwatts) == 0) {
    readings.watts = milliwatts / 1e3;
  }
  return readings;
}

}  // namespace kiln::runtime
