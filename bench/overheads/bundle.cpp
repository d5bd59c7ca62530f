#include <fmt/core.h>

#include <fstream>
#include <iterator>

#include "base/environment.hpp"
#include "base/error.hpp"
#include "base/files.hpp"
#include "bench/overheads/overheads.hpp"
#include "kiln/options.hpp"

namespace kiln::bench {
namespace {

constexpr const char* kBundledProgram = R"(
def add_rms_norm(x: bf16[N, 4096], res: bf16[N, 4096], w: bf16[4096], eps: f32):
    h = x + res
    return h, rms_norm(h, w, eps=eps)
)";

/// `KILN_BENCH_BUNDLE` may name one that was made elsewhere, of examples/add_rms_norm.kiln.
std::string bundle_path() {
  return environment("KILN_BENCH_BUNDLE").value_or(*options().cache_dir / "bench.kpack");
}

std::vector<Argument> norm_arguments(std::int64_t rows, const Device& device) {
  return {zero_tensor({rows, 4096}, bf16, device), zero_tensor({rows, 4096}, bf16, device),
          zero_tensor({4096}, bf16, device), 1e-6};
}

bool has_loaded_a_gpu_compiler() {
  std::ifstream file("/proc/self/maps");
  const std::string maps(std::istreambuf_iterator<char>(file), {});
  return maps.find("libnvrtc") != std::string::npos || maps.find("libhiprtc") != std::string::npos;
}

double device_seconds(const Function& function, std::span<const Argument> arguments,
                      std::span<const Tensor> results, const Stream& stream) {
  constexpr int kCalls = 20;
  const Plan plan = function.prepare(arguments);
  const Event start = stream.record();
  for (int call = 0; call < kCalls; ++call) {
    plan.run(stream, arguments, results);
  }
  return stream.record().seconds_since(start) / kCalls;
}

}  // namespace

void bundle_against_jit(const Device& device) {
  if (!environment("KILN_BENCH_BUNDLE")) {
    const std::string target = device.name().starts_with("emu:") ? device.name() : device.target();
    write_file(bundle_path(),
               compile_bundle({{kBundledProgram}},
                              {.targets = {target}, .dimensions = {{"N", {1, 8192}}}}));
  }
  const Function bundled = Bundle::load(bundle_path()).function("add_rms_norm");
  const Function compiled = Function::parse(kBundledProgram);
  fmt::print("A warm call of add_rms_norm (us)\n  {:>6}{:>10}{:>10}\n", "rows", "bundle", "JIT");
  for (const std::int64_t rows : {1, 257, 8192}) {
    const std::vector<Argument> arguments = norm_arguments(rows, device);
    const std::vector<Tensor> results = compiled.call(arguments);
    std::vector<double> from_bundle;
    std::vector<double> from_jit;
    for (int turn = 0; turn < 7; ++turn) {
      from_bundle.push_back(device_seconds(bundled, arguments, results, device.default_stream()));
      from_jit.push_back(device_seconds(compiled, arguments, results, device.default_stream()));
    }
    fmt::print("  {:6}{:10.2f}{:10.2f}\n", rows, median(from_bundle) * 1e6, median(from_jit) * 1e6);
  }
}

void bundle_first_call(const Device& device) {
  const std::vector<Argument> arguments = norm_arguments(64, device);
  device.synchronize();
  std::optional<Bundle> bundle;
  const double opening = seconds_of([&] { bundle = Bundle::load(bundle_path()); });
  const double calling = seconds_of([&] {
    bundle->function("add_rms_norm").call(arguments);
    device.default_stream().synchronize();
  });
  ensure(statistics().compiled == 0 && !has_loaded_a_gpu_compiler(), "a bundle needs no compiler");
  fmt::print(
      "A bundle in a new process, with no NVRTC or hipRTC loaded (ms)\n"
      "  open {:.2f} + first call {:.2f} = {:.2f}  (target: under 5)\n",
      opening * 1e3, calling * 1e3, (opening + calling) * 1e3);
}

}  // namespace kiln::bench
