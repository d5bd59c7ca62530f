// A GPU's load, temperature and power, from NVML or AMD SMI where that is installed.
#pragma once

#include <optional>
#include <string>

#include "runtime/device.hpp"

namespace kiln::runtime {

/// Each is empty if the card does not report it.
struct SensorReadings {
  std::optional<int> load_percent;
  std::optional<int> celsius;
  std::optional<double> watts;
  std::string why_none;  ///< Set for a GPU whose vendor's library is missing or does not know it.
};

/// Nothing, for a device that is not a GPU.
SensorReadings read_sensors(const Device& device);

/// These throw if the library is missing or does not know the card.
SensorReadings read_nvml(const std::string& pci_address);
SensorReadings read_amd_smi(const std::string& pci_address);

}  // namespace kiln::runtime
