#include "jit/bundle/targets.hpp"

#include <algorithm>
#include <charconv>
#include <optional>

#include "base/cpu_target.hpp"

namespace kiln::bundle {
namespace {

// The greater, the fitter. Nothing if it does not run there.
std::optional<int> fitness(const Target& device, std::string_view name) {
  constexpr int kExact = 1 << 20;
  if (name == stored_name(device)) {
    return kExact;
  }
  if (device.backend == Backend::cpu) {
    // The levels of x86-64 contain each other, and their names sort in that order.
    const bool is_older = name.starts_with("cpu:x86-64") && cpu_target(name) &&
                          device.cpu_model.starts_with("x86-64") && name < stored_name(device);
    return is_older ? std::optional<int>(name.back() + 256 * name.size()) : std::nullopt;
  }
  constexpr std::string_view kNvidia = "sm_";
  if (device.backend != Backend::cuda || device.emulated || !name.starts_with(kNvidia)) {
    return std::nullopt;
  }
  int generation = 0;
  const char* end = std::from_chars(name.begin() + kNvidia.size(), name.end(), generation).ptr;
  // Later GPUs run the cubin or the PTX, unless a suffix has unlocked one generation's
  // instructions.
  const bool runs = generation == device.generation ||
                    (generation > 0 && generation < device.generation && end == name.end());
  return runs ? std::optional(generation) : std::nullopt;
}

}  // namespace

Target parse_bundle_target(std::string_view name) {
  Target target = parse_full_target(name == stored_name(parse_target("cpu")) ? "cpu" : name);
  if (!target.is_gpu()) {
    target.name = "cpu";  // As such a host calls itself, whose tuning results then apply.
  }
  return target;
}

std::string stored_name(const Target& target) {
  return target.is_gpu() ? target.full_name() : "cpu:" + target.cpu_model;
}

std::vector<const TargetPart*> usable_on(const Target& device, std::span<const TargetPart> parts) {
  std::vector<const TargetPart*> usable;
  for (const TargetPart& part : parts) {
    if (fitness(device, part.target)) {
      usable.push_back(&part);
    }
  }
  std::ranges::sort(usable, std::greater(),
                    [&](const TargetPart* part) { return *fitness(device, part->target); });
  return usable;
}

}  // namespace kiln::bundle
