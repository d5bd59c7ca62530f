#include "base/target.hpp"

#include <algorithm>
#include <array>
#include <optional>

#include "base/cpu_target.hpp"
#include "base/error.hpp"
#include "base/immortal.hpp"

namespace kiln {
namespace {

constexpr std::string_view kEmulatedPrefix = "emu:";

constexpr std::array kNvidiaGenerations = {70, 72,  75,  80,  86,  87,  88, 89,
                                           90, 100, 101, 103, 110, 120, 121};

std::optional<Target> cuda_target(std::string_view name) {
  for (const int generation : kNvidiaGenerations) {
    const std::string plain = fmt::format("sm_{}", generation);
    if (name == plain || (generation >= 90 && name == plain + "a")) {
      Target target = nvidia_target(generation);
      target.name = name;
      return target;
    }
  }
  return std::nullopt;
}

struct AmdProcessor {
  std::string_view name;
  int generation;
  int compute_units;  ///< In a typical product.
};

// A code object runs only on the very processor that it was compiled for, so each has a row.
constexpr auto kAmdProcessors = std::to_array<AmdProcessor>({
    {"gfx900", 9, 64},   {"gfx902", 9, 11},   {"gfx904", 9, 20},   {"gfx906", 9, 60},
    {"gfx908", 9, 120},  {"gfx909", 9, 3},    {"gfx90a", 9, 104},  {"gfx90c", 9, 8},
    {"gfx940", 9, 228},  {"gfx941", 9, 304},  {"gfx942", 9, 304},  {"gfx950", 9, 256},
    {"gfx1010", 10, 40}, {"gfx1011", 10, 40}, {"gfx1012", 10, 22}, {"gfx1013", 10, 24},
    {"gfx1030", 10, 80}, {"gfx1031", 10, 40}, {"gfx1032", 10, 32}, {"gfx1033", 10, 8},
    {"gfx1034", 10, 16}, {"gfx1035", 10, 12}, {"gfx1036", 10, 2},  {"gfx1100", 11, 96},
    {"gfx1101", 11, 60}, {"gfx1102", 11, 32}, {"gfx1103", 11, 12}, {"gfx1150", 11, 16},
    {"gfx1151", 11, 40}, {"gfx1152", 11, 8},  {"gfx1153", 11, 4},  {"gfx1200", 12, 32},
    {"gfx1201", 12, 64},
});

std::optional<Target> hip_target(std::string_view name) {
  const auto* processor = std::ranges::find(kAmdProcessors, name, &AmdProcessor::name);
  if (processor == kAmdProcessors.end()) {
    return std::nullopt;
  }
  return Target{.backend = Backend::hip,
                .name = std::string(name),
                .generation = processor->generation,
                .wave = processor->generation == 9 ? 64 : 32,
                .processors = processor->compute_units,
                .shared_bytes = 64 * 1024};
}

}  // namespace

std::string Target::full_name() const {
  return fmt::format("{}{}", emulated ? kEmulatedPrefix : "", name);
}

std::string Target::identity() const {
  return fmt::format("{} {} {} {} {} {} {} {} {} {} {} {}", static_cast<int>(backend), name,
                     emulated, generation, wave, vector_bytes, processors, max_cluster,
                     shared_bytes, argument_bytes, cpu_model, cpu_features);
}

int Target::most_shared_bytes() const {
  constexpr int kKibibyte = 1024;
  if (backend == Backend::hip || generation == 75) {
    return 64 * kKibibyte;
  }
  if (generation >= 90 && generation < 120) {
    return 227 * kKibibyte;
  }
  return (generation == 80 || generation == 87 ? 163 : generation < 80 ? 96 : 99) * kKibibyte;
}

Target nvidia_target(int generation) {
  const bool hopper_or_later = generation >= 90;
  // The suffix unlocks the instructions that only Hopper has.
  return {.backend = Backend::cuda,
          .name = fmt::format("sm_{}{}", generation, generation == 90 ? "a" : ""),
          .generation = generation,
          .wave = 32,
          .processors = hopper_or_later ? 132 : 108,
          .max_cluster = hopper_or_later ? 8 : 1,
          .shared_bytes = 48 * 1024};
}

Target parse_target(std::string_view name) {
  for (const auto& parse : {cpu_target, cuda_target, hip_target}) {
    if (std::optional<Target> target = parse(name)) {
      return *std::move(target);
    }
  }
  fail(ErrorKind::unavailable,
       "unknown target '{}'; targets look like cpu, cpu:x86-64-v3, sm_80, sm_90a or gfx942", name);
}

Target emulated_target(std::string_view name) {
  Target target = parse_target(name);
  if (!target.is_gpu()) {
    fail(ErrorKind::unavailable, "the emulator runs GPU targets, and '{}' is not one", name);
  }
  target.emulated = true;
  target.max_cluster = 1;
  return target;
}

Target parse_full_target(std::string_view name) {
  return name.starts_with(kEmulatedPrefix) ? emulated_target(name.substr(kEmulatedPrefix.size()))
                                           : parse_target(name);
}

const Target& emulator_for_cpu() {
  static const Immortal<Target> emulator(emulated_target("sm_80"));
  return *emulator;
}

}  // namespace kiln
