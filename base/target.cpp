#include "base/target.hpp"

#include <array>
#include <charconv>
#include <optional>

#include "base/cpu_target.hpp"
#include "base/error.hpp"

namespace kiln {
namespace {

std::optional<Target> cuda_target(std::string_view name) {
  if (!name.starts_with("sm_")) {
    return std::nullopt;
  }
  int generation = 0;
  const char* end = name.data() + name.size();
  const auto [rest, error] = std::from_chars(name.data() + 3, end, generation);
  const std::string_view suffix(rest, end);
  if (error != std::errc() || generation < 70 || !(suffix.empty() || suffix == "a")) {
    return std::nullopt;
  }
  const bool hopper_or_later = generation >= 90;
  return Target{.backend = Backend::cuda,
                .name = std::string(name),
                .generation = generation,
                .wave = 32,
                .processors = hopper_or_later ? 132 : 108,
                .max_cluster = hopper_or_later ? 8 : 1,
                .shared_bytes = 48 * 1024};
}

std::optional<Target> hip_target(std::string_view name) {
  struct Processor {
    std::string_view name;
    int generation;
    int processors;
  };
  constexpr std::array<Processor, 7> kProcessors = {{{"gfx90a", 9, 104},
                                                     {"gfx942", 9, 304},
                                                     {"gfx1030", 10, 80},
                                                     {"gfx1032", 10, 32},
                                                     {"gfx1034", 10, 16},
                                                     {"gfx1100", 11, 96},
                                                     {"gfx1201", 12, 64}}};
  for (const Processor& processor : kProcessors) {
    if (processor.name == name) {
      return Target{.backend = Backend::hip,
                    .name = std::string(name),
                    .generation = processor.generation,
                    .wave = processor.generation == 9 ? 64 : 32,
                    .processors = processor.processors,
                    .shared_bytes = 64 * 1024};
    }
  }
  return std::nullopt;
}

}  // namespace

std::string Target::identity() const {
  return fmt::format("{} {} {} {} {} {} {} {} {} {} {} {}", static_cast<int>(backend), name,
                     emulated, generation, wave, vector_bytes, processors, max_cluster,
                     shared_bytes, argument_bytes, cpu_model, cpu_features);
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

}  // namespace kiln
