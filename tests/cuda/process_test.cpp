// What is settled once in a process. Each case starts this program again.
#include <array>
#include <clocale>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <thread>

#include "base/process.hpp"
#include "tests/cuda/caller.hpp"

namespace kiln::cuda {
namespace {

using test::ScopedVariable;

/// What one of the skipped cases below prints. It must succeed.
std::string output_alone(const std::string& name) {
  const ProcessResult result = run_process(
      std::array<std::string, 4>{std::filesystem::read_symlink("/proc/self/exe"), "--no-skip",
                                 "--minimal", "--test-case=alone: " + name});
  CHECK(result.succeeded);
  return result.output;
}

TEST_CASE("alone: open" * doctest::skip()) {
  try {
    runtime::device_named("cuda:0");
  } catch (const Error& error) {
    std::fputs(error.what(), stdout);
  }
}

TEST_CASE("a driver or a GPU that is too old is refused by its version") {
  with_gpu([](const Caller& /*gpu*/) {
    if (!double_counts()) {
      return;
    }
    const auto output_with = [](const char* variable, const char* value) {
      const ScopedVariable setting(variable, value);
      return output_alone("open");
    };
    CHECK(output_with("CUDA_DOUBLE_VERSION", "11080") ==
          "device cuda:0 is not available: NVIDIA's driver supports CUDA 11.8, and Kiln needs one "
          "for 12.0 or later");
    CHECK(output_with("CUDA_DOUBLE_VERSION", "12000") == "");
    CHECK(output_with("CUDA_DOUBLE_GENERATION", "61") ==
          "cuda:0 has compute capability 6.1, and Kiln needs 7.0 or later");
    CHECK(output_with("CUDA_DOUBLE_GENERATION", "70") == "");
  });
}

TEST_CASE("alone: exit" * doctest::skip()) {
  // Registered before NVRTC is loaded, so it runs after NVRTC's own objects are destroyed.
  std::atexit([] {
    try {
      test::compile(kSlowAdd, "sm_80");
    } catch (const Error& error) {
      std::fputs(error.what(), stdout);
    }
  });
  test::compile(kSlowAdd, "sm_80");
  std::thread([] {
    try {
      while (true) {
        test::compile(kSlowAdd, "sm_80");
      }
    } catch (const Error&) {
      return;
    }
  }).detach();
  test::compile(kSlowAdd, "sm_80");
}

TEST_CASE("a process may exit while NVRTC compiles, and a compile after that is an error") {
  if (test::have_nvrtc()) {
    CHECK(output_alone("exit") == "NVRTC can't compile, as the process is exiting");
  }
}

TEST_CASE("alone: locale" * doctest::skip()) {
  REQUIRE(std::setlocale(LC_ALL, "C.UTF-8") != nullptr);
  test::compile(kSlowAdd, "sm_80");
  std::fputs(std::setlocale(LC_ALL, nullptr), stdout);
}

TEST_CASE("a compile leaves the process's locale as it was") {
  if (test::have_nvrtc()) {
    CHECK(output_alone("locale") == "C.UTF-8");
  }
}

}  // namespace
}  // namespace kiln::cuda
