#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <string_view>

#include "bench/overheads/overheads.hpp"
#include "tests/support/environment.hpp"

namespace {

using namespace kiln;

constexpr std::string_view kUsage =
    "usage: kiln_overheads [first-call] [bundle] [launch] [replay] [large-graphs] [large-compiles] "
    "[matmul]\n"
    "Times Kiln's costs on the host; by default, all of them. KILN_DEVICE chooses the device.\n";

struct Section {
  std::string_view name;
  void (*run)(const Device& device);
};

constexpr std::array<Section, 9> kSections = {{
    {"first-call", bench::first_calls_compiling},
    {"first-call", bench::first_calls_from_disk},
    {"bundle", bench::bundle_against_jit},
    {"bundle", bench::bundle_first_call},
    {"launch", bench::warm_launches},
    {"replay", bench::plans_of_many_kernels},
    {"large-graphs", bench::large_graphs},
    {"large-compiles", bench::large_compiles},
    {"matmul", bench::matmul_compiles},
}};

// A process of its own, so that nothing is cached in memory. The parent opens no device.
bool run_in_child(const Section& section) {
  const pid_t child = fork();
  if (child == 0) {
    try {
      const Device device = Device::best();
      fmt::print("\n{} ({})\n", device.name(), device.description());
      section.run(device);
      std::_Exit(0);
    } catch (const std::exception& error) {
      fmt::print(stderr, "{}: {}\n", section.name, error.what());
      std::_Exit(1);
    }
  }
  int status = 1;
  return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string_view> names(argv + 1, argv + argc);
  for (const std::string_view name : names) {
    if (std::ranges::count(kSections, name, &Section::name) == 0) {
      fmt::print(name == "--help" ? stdout : stderr, kUsage);
      return name == "--help" ? 0 : 2;
    }
  }
  std::setvbuf(stdout, nullptr, _IOLBF, 0);  // The children leave without flushing.
  test::use_temporary_cache();
  bool passed = true;
  for (const Section& section : kSections) {
    if (names.empty() || std::ranges::count(names, section.name) > 0) {
      passed &= run_in_child(section);
    }
  }
  return passed ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
