#include "runtime/sensors.hpp"

#include "kiln/error.hpp"

namespace kiln::runtime {

SensorReadings read_sensors(const Device& device) {
  if (device.target().emulated) {
    return {};
  }
  try {
    switch (device.target().backend) {
      case Backend::cuda:
        return read_nvml(device.pci_address());
      case Backend::hip:
        return read_amd_smi(device.pci_address());
      case Backend::cpu:
        break;
    }
    return {};
  } catch (const Error& error) {
    return {.why_none = error.what()};
  }
}

}  // namespace kiln::runtime
