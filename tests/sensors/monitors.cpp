// What `kiln devices` asks of NVML and AMD SMI. Each knows the two cards of its driver's double,
// of which the second lacks a sensor.
#include <array>
#include <cstdint>
#include <string_view>

namespace {

constexpr int kNotFound = 6;
constexpr int kNotSupported = 3;
constexpr int kNotStarted = 1;

bool started = false;
std::array<int, 2> cards = {};

int find_card(bool is_first, bool is_second, void** card) {
  if (!started || !(is_first || is_second)) {
    return started ? kNotFound : kNotStarted;
  }
  *card = &cards[is_first ? 0 : 1];
  return 0;
}

bool is_first_card(const void* card) {
  return card == cards.data();
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are the vendors'.
extern "C" {

int nvmlInit_v2() {
  started = true;
  return 0;
}

const char* nvmlErrorString(int /*status*/) {
  return "refused by the double";
}

int nvmlDeviceGetHandleByPciBusId_v2(const char* address, void** card) {
  const std::string_view text = address;
  return find_card(text == "0000:3b:00.0", text == "0000:3c:00.0", card);
}

int nvmlDeviceGetUtilizationRates(void* card, std::array<unsigned, 2>* load) {
  *load = {is_first_card(card) ? 87U : 0U, 12};
  return 0;
}

int nvmlDeviceGetTemperature(void* /*card*/, int sensor, unsigned* celsius) {
  *celsius = 61;
  return sensor == 0 ? 0 : kNotSupported;
}

int nvmlDeviceGetPowerUsage(void* card, unsigned* milliwatts) {
  *milliwatts = 412'250;
  return is_first_card(card) ? 0 : kNotSupported;
}

int amdsmi_init(std::uint64_t flags) {
  started = flags == 2;
  return 0;
}

int amdsmi_get_processor_handle_from_bdf(std::uint64_t address, void** card) {
  return find_card(address == 0xc100, address == 0xc200, card);
}

int amdsmi_get_gpu_activity(void* card, std::array<std::uint32_t, 16>* load) {
  *load = {is_first_card(card) ? 55U : 0xffffU, 9, 1};
  return 0;
}

int amdsmi_get_temp_metric(void* card, int sensor, int metric, std::int64_t* celsius) {
  *celsius = sensor == 0 ? 48 : 70;
  return metric != 0 || (sensor == 0 && is_first_card(card)) ? kNotSupported : 0;
}

// The first answers as ROCm 7 does, and the second as ROCm 6.2.
int amdsmi_get_power_info(void* card, std::array<std::uint32_t, 48>* power) {
  using Words = std::array<std::uint32_t, 48>;
  *power = is_first_card(card) ? Words{300, 0, 300, 0xffff} : Words{0xffff, 95, 800};
  return 0;
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
