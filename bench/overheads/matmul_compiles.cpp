#include <fmt/core.h>

#include <array>

#include "bench/overheads/overheads.hpp"
#include "jit/from_graph.hpp"
#include "jit/kernel_cache.hpp"

namespace kiln::bench {
namespace {

struct Product {
  const char* name;
  const char* text;
};

constexpr std::array<Product, 6> kProducts = {{
    {"4096 cubed", "def f(a: bf16[4096, 4096], b: bf16[4096, 4096]): return a @ b.T"},
    {"1024 cubed", "def f(a: bf16[1024, 1024], b: bf16[1024, 1024]): return a @ b"},
    {"odd columns", "def f(a: bf16[4096, 768], b: bf16[50257, 768]): return a @ b.T"},
    {"fp8", "def f(a: f8e4m3[4096, 4096], b: f8e4m3[4096, 4096]): return astype(a @ b.T, bf16)"},
    {"bias and gelu",
     "def f(x: bf16[8192, 768], w: bf16[3072, 768], b: bf16[3072]):"
     " return gelu(linear(x, w, b), approximate='tanh')"},
    {"gated",
     "def f(x: bf16[4096, 4096], g: bf16[14336, 4096], u: bf16[14336, 4096]):"
     " return silu(x @ g.T) * (x @ u.T)"},
}};

double compiler_ms(const char* text) {
  const Target target = parse_target("sm_90a");
  const detail::Program program = detail::Program::parse({.text = text});
  const double before = statistics().compiler_seconds;
  detail::build_binaries(target, detail::lower_dense(program.graph, {}, target).kernels, false);
  return (statistics().compiler_seconds - before) * 1e3;
}

}  // namespace

void matmul_compiles(const Device& /*device*/) {
  compiler_ms("def f(x: f32[8]): return -x");  // A process's first compile also starts NVRTC.
  fmt::print("NVRTC's time for a matmul on sm_90a (ms; target: under 600)\n");
  for (const Product& product : kProducts) {
    fmt::print("  {:<18}{:9.0f}\n", product.name, compiler_ms(product.text));
  }
}

}  // namespace kiln::bench
