#include "runtime/sensors.hpp"

#include "kiln/error.hpp"

namespace kiln::runtime {

SensorReadings read_sensors(const Device& device) {
  try {
    if (device.name().starts_with("cuda:")) {
      return read_nvml(device.pci_address());
    }
    if (device.name().starts_with("hip:")) {
      return read_amd_smi(device.pci_address());
    }
    return {};
  } catch (const Error& error) {
    return {.why_none = error.what()};
  }
}

}  // namespace kiln::runtime
