#include "base/cpu_target.hpp"

#include <array>

namespace kiln {
namespace {

/// A set of instructions that code is generated for.
struct Level {
  std::string_view model;
  int vector_bytes;
  std::string_view features;  ///< The model implies them; code generation looks them up here.
};

constexpr std::array<Level, 4> kX86Levels = {{{"x86-64", 16, "+sse2"},
                                              {"x86-64-v2", 16, "+sse4.2"},
                                              {"x86-64-v3", 32, "+avx2,+fma,+f16c"},
                                              {"x86-64-v4", 64, "+avx2,+fma,+f16c,+avx512f"}}};

/// The best level that this processor and its operating system support. Hosts of one level share
/// their cached kernels.
Level host_level() {
#if defined(__x86_64__)
  __builtin_cpu_init();
  if (__builtin_cpu_supports("x86-64-v4")) {
    return kX86Levels[3];
  }
  if (__builtin_cpu_supports("x86-64-v3")) {
    return kX86Levels[2];
  }
  return kX86Levels[__builtin_cpu_supports("x86-64-v2") ? 1 : 0];
#elif defined(__aarch64__)
  return {"generic", 16, "+neon"};
#else
#error "Kiln's hosts are x86-64 and AArch64"
#endif
}

Target target_of(std::string_view name, const Level& level) {
  return Target{.name = std::string(name),
                .vector_bytes = level.vector_bytes,
                .cpu_model = std::string(level.model),
                .cpu_features = std::string(level.features)};
}

}  // namespace

std::optional<Target> cpu_target(std::string_view name) {
  if (name == "cpu") {
    return target_of(name, host_level());
  }
  constexpr std::string_view kPrefix = "cpu:";
  for (const Level& level : kX86Levels) {
    if (name.starts_with(kPrefix) && name.substr(kPrefix.size()) == level.model) {
      return target_of(name, level);
    }
  }
  return std::nullopt;
}

}  // namespace kiln
