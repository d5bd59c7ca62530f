#include <fmt/core.h>

#include <array>

#include "base/error.hpp"
#include "bench/overheads/overheads.hpp"

namespace kiln::bench {
namespace {

struct Kernel {
  const char* name;
  Expr (*body)(const Expr& x, const Expr& w);
};

const std::array<Kernel, 9> kKernels = {{
    {"x * x + x", [](const Expr& x, const Expr&) { return x * x + x; }},
    {"x * w - 1", [](const Expr& x, const Expr& w) { return x * w - 1; }},
    {"relu(x + w)", [](const Expr& x, const Expr& w) { return relu(x + w); }},
    {"silu(x) * w", [](const Expr& x, const Expr& w) { return silu(x) * w; }},
    {"gelu(x + w)", [](const Expr& x, const Expr& w) { return gelu(x + w); }},
    {"sum(x * w, -1)", [](const Expr& x, const Expr& w) { return sum(x * w, -1); }},
    {"softmax(x)", [](const Expr& x, const Expr&) { return softmax(x); }},
    {"rms_norm(x, w)", [](const Expr& x, const Expr& w) { return rms_norm(x, w); }},
    {"layer_norm(x, w)", [](const Expr& x, const Expr& w) { return layer_norm(x, w); }},
}};

struct FirstCall {
  double whole_ms;
  double compiler_ms;
};

// From the lambda to the finished result, once the device and the vendor's libraries are loaded.
std::vector<FirstCall> time_first_calls(const Device& device, bool from_disk) {
  const Tensor x = zero_tensor({64, 1024}, bf16, device);
  const Tensor w = zero_tensor({1024}, bf16, device);
  eval(-x);
  device.synchronize();
  std::vector<FirstCall> calls;
  for (const Kernel& kernel : kKernels) {
    const Statistics before = statistics();
    const double seconds = seconds_of([&] {
      jit(kernel.body)(x, w);
      device.default_stream().synchronize();
    });
    const Statistics after = statistics();
    ensure(after.compiled - before.compiled == (from_disk ? 0 : 1),
           "a first call compiles one kernel, or none if the disk has it");
    calls.push_back({seconds * 1e3, (after.compiler_seconds - before.compiler_seconds) * 1e3});
  }
  return calls;
}

}  // namespace

void first_calls_compiling(const Device& device) {
  fmt::print("First call of a small kernel, empty cache (ms)\n");
  fmt::print("  {:<18}{:>9}{:>9}\n", "", "compiler", "Kiln");
  std::vector<double> compiler;
  std::vector<double> own;
  for (const FirstCall& call : time_first_calls(device, false)) {
    compiler.push_back(call.compiler_ms);
    own.push_back(call.whole_ms - call.compiler_ms);
    fmt::print("  {:<18}{:9.2f}{:9.2f}\n", kKernels[own.size() - 1].name, compiler.back(),
               own.back());
  }
  fmt::print("  {:<18}{:9.2f}{:9.2f}  (Kiln's target: under 3)\n", "median", median(compiler),
             median(own));
}

void first_calls_from_disk(const Device& device) {
  fmt::print("First call in a new process, from the disk cache (ms)\n");
  std::vector<double> whole;
  for (const FirstCall& call : time_first_calls(device, true)) {
    whole.push_back(call.whole_ms);
    fmt::print("  {:<18}{:9.2f}\n", kKernels[whole.size() - 1].name, whole.back());
  }
  fmt::print("  {:<18}{:9.2f}  (target: under 1)\n", "median", median(whole));
}

}  // namespace kiln::bench
