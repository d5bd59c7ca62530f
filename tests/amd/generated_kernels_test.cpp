// Kiln's own kernels, compiled by real hipRTC.
#include <doctest/doctest.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <vector>

#include "base/files.hpp"
#include "jit/compilers/compiler.hpp"
#include "jit/from_graph.hpp"
#include "jit/kernel_cache.hpp"
#include "ops/program_text.hpp"
#include "runtime/emu/memory.hpp"
#include "runtime/hsa/code_object.hpp"
#include "tests/emulator/harness.hpp"
#include "tests/support/environment.hpp"

namespace kiln::test {
namespace {

using codegen::KernelSource;

constexpr std::array kCdna = {"gfx942", "gfx90a"};
constexpr std::array kRdna = {"gfx1100", "gfx1030", "gfx1201", "gfx1032", "gfx1034"};

/// A program for each kind of kernel, as its parameters and its results.
constexpr auto kKinds = std::to_array<std::array<const char*, 2>>({
    {"x: bf16[4096, 512], b: bf16[512]", "gelu(x + b)"},
    {"x: f16[N, M], y: f64[N, M]", "power(astype(x, f64), y), arctan2(x, x), tan(x), erf(y)"},
    {"a: i64[999], b: i8[999]", "a // astype(b, i64), b % b, a >> 3, astype(a, bf16)"},
    {"x: f8e4m3[4096], y: f32[4096]", "astype(astype(x, f32) * y, f8e5m2), astype(y, f8e4m3)"},
    {"x: f32[1000, 2000]", "x.T"},
    {"x: bf16[512, 4096]", "softmax(x, axis=-1)"},
    {"x: f16[64, 131072]", "softmax(x, axis=-1)"},
    {"x: f32[N, M], w: f32[M]", "layer_norm(x, w, w)"},
    {"x: f64[300, 1000]", "argmax(x, axis=-1)"},
    {"x: f32[8192, 512]", "sum(x, axis=0)"},
    {"x: f32[16777216]", "sum(x), max(x)"},
    {"x: i32[100000, 3]", "sum(x, axis=-1)"},
    {"x: f32[64, 16384]", "cumsum(x, axis=-1)"},
    {"x: i32[4000, 96]", "cumsum(x, axis=0)"},
    {"x: bf16[5000, 128], i: i64[77]", "take(x, i, axis=0)"},
    {"x: f32[500, 64], i: i64[70, 64], v: f32[70, 64]", "scatter_add(x, 0, i, v)"},
    {"x: bf16[500], i: i32[70], v: bf16[70]", "scatter_add(x, 0, i, v)"},
    {"x: f32[64, 1000]", "sort(x, axis=-1)"},
    {"x: f64[3, 100000]", "argsort(x, axis=-1)"},
    {"x: bf16[8, 50257]", "topk(x, 50)[1]"},
    {"x: bf16[64, 4097]", "x[:, 1:] * 2"},
    {"x: f16[8, 512, 64], v: f16[8, 1, 64], at: i64", "update_slice(x, v, (0, at, 0))"},
    {"a: bf16[512, 256], b: bf16[256, 384]", "relu(a @ b)"},
    {"a: f16[1, 4096], b: f16[1024, 4096]", "a @ b.T"},
    {"a: i8[M, K], b: i8[K, N]", "a @ b"},
    {"x: u8[1099511627776]", "x + 1"},
});

codegen::Program lower(const std::string& program, const Target& target) {
  return detail::lower_dense(ops::parse_program(program, "test.kiln"), {}, target);
}

std::vector<KernelSource> kernels_of_kind(std::size_t kind, const Target& target) {
  const auto& [parameters, results] = kKinds[kind];
  return lower(fmt::format("def f({}):\n    return {}\n", parameters, results), target).kernels;
}

std::string assembly_of_first(const std::string& program, const char* processor) {
  const Target target = parse_target(processor);
  const KernelSource source = lower(program, target).kernels.at(0);
  return detail::hiprtc_compiler().assembly({target, source.text, source.entry});
}

/// Compiles, and checks that each code object is for `target`.
void compile_all(const std::vector<KernelSource>& sources, const Target& target) {
  use_temporary_cache();
  REQUIRE(!sources.empty());
  const auto binaries = detail::build_binaries(target, sources, false);
  for (std::size_t number = 0; number < sources.size(); ++number) {
    const auto object = runtime::hsa::read_code_object(binaries[number]->code);
    const runtime::hsa::KernelMetadata& kernel = object.kernel(sources[number].entry);
    CHECK(object.processor == target.name);
    CHECK(kernel.wave == target.wave);
    CHECK(!kernel.dynamic_stack);
  }
}

TEST_CASE("every kind of kernel compiles for CDNA and RDNA, whose processors take turns") {
  for (std::size_t kind = 0; kind < kKinds.size(); ++kind) {
    for (const char* name : {kCdna[kind % kCdna.size()], kRdna[kind % kRdna.size()]}) {
      INFO(std::string(kKinds[kind][1]), " for ", std::string(name));
      const Target target = parse_target(name);
      CHECK_NOTHROW(compile_all(kernels_of_kind(kind, target), target));
    }
  }
}

TEST_CASE("code objects are reproducible") {
  for (const char* name : {kCdna[0], kRdna[0]}) {
    const Target target = parse_target(name);
    const KernelSource source = kernels_of_kind(0, target).front();
    const detail::CompileJob job = {target, source.text, source.entry};
    const std::string first = detail::hiprtc_compiler().compile(job).code;
    const TemporaryFolder elsewhere;
    const ScopedVariable folder("TMPDIR", elsewhere.path().c_str());
    CHECK((detail::hiprtc_compiler().compile(job).code == first));
  }
}

TEST_CASE("the yardstick's kernels use 16-byte loads and no scratch memory") {
  int programs = 0;
  for (const auto& file : std::filesystem::directory_iterator(KILN_YARDSTICK_PROGRAMS)) {
    ++programs;
    for (const char* name : {kCdna[0], kRdna[0]}) {
      INFO(file.path().filename().string(), " for ", std::string(name));
      const Target target = parse_target(name);
      const bool is_cdna = target.generation == 9;
      const char* wide_load = is_cdna ? "global_load_dwordx4" : "global_load_b128";
      const std::vector<KernelSource> sources =
          lower(read_file(file.path(), 1 << 20), target).kernels;
      // Other kernels only convert a matmul's operands, or combine a few partial results.
      const auto matmul = std::ranges::find(sources, "kiln_matmul", &KernelSource::entry);
      const KernelSource& main = matmul != sources.end() ? *matmul : sources.front();
      // A known gap: RDNA has no unit for these, and multiply-adds load an element at a time.
      const bool has_no_unit =
          !is_cdna && (file.path().stem() == "gemm_f32" || file.path().stem() == "gemm_f64");
      for (const KernelSource& source : sources) {
        const std::string assembly =
            detail::hiprtc_compiler().assembly({target, source.text, source.entry});
        CHECK(assembly.find(", 0 bytes of scratch\n") != std::string::npos);
        CHECK(assembly.find("flat_store") == std::string::npos);
        if (&source != &main || has_no_unit) {
          continue;
        }
        CHECK(assembly.find(wide_load) != std::string::npos);
        if (matmul != sources.end()) {
          CHECK(assembly.find(is_cdna ? "v_mfma" : "v_wmma") != std::string::npos);
        }
      }
    }
  }
  CHECK(programs > 0);
}

TEST_CASE("matmuls use the matrix instructions that their processor has") {
  // The yardstick's programs cover the other forms on gfx942 and gfx1100.
  constexpr auto kForms = std::to_array<std::array<const char*, 3>>({
      {"gfx908", "bf16", "v_mfma_f32_16x16x8bf16"},
      {"gfx908", "f64", "v_fma_f64"},
      {"gfx90a", "f16", "v_mfma_f32_16x16x16f16"},
      {"gfx90a", "bf16", "v_mfma_f32_16x16x16bf16_1k"},
      {"gfx90a", "i8", "v_mfma_i32_16x16x16i8"},
      {"gfx90a", "f32", "v_mfma_f32_16x16x4f32"},
      {"gfx90a", "f64", "v_mfma_f64_16x16x4f64"},
      {"gfx942", "f32", "v_mfma_f32_16x16x8_xf32"},
      {"gfx1201", "f16", "v_wmma_f32_16x16x16_f16"},
      {"gfx1201", "bf16", "v_wmma_f32_16x16x16_bf16"},
      {"gfx1201", "i8", "v_wmma_i32_16x16x16_iu8"},
  });
  for (std::size_t number = 0; number < kForms.size(); ++number) {
    const auto& [name, dtype, instruction] = kForms[number];
    INFO(std::string(dtype), " for ", std::string(name));
    // The streamed kernel and the tiled one take turns.
    const std::string program = fmt::format(
        "def f(a: {0}[{1}, 1024], b: {0}[8192, 1024]):\n    return matmul(a, b.T, tf32={2})\n",
        dtype, number % 2 == 0 ? 8 : 256, std::string_view(dtype) == "f32" ? "True" : "False");
    const std::string assembly = assembly_of_first(program, name);
    CHECK(assembly.find(instruction) != std::string::npos);
    CHECK(assembly.find(", 0 bytes of scratch\n") != std::string::npos);
  }
}

TEST_CASE("WMMA runs with every lane, even where only some lanes' sums are used") {
  for (const char* name : {"gfx1100", "gfx1201"}) {
    INFO(std::string(name));
    const std::string assembly =
        assembly_of_first("def f(a: f16[3, 64], b: f16[8192, 64]):\n    return a @ b.T\n", name);
    const std::size_t first_mask = std::min(assembly.find("v_cmpx"), assembly.find("saveexec"));
    REQUIRE(first_mask != std::string::npos);
    CHECK(assembly.rfind("v_wmma") < first_mask);
  }
}

TEST_CASE("masked loads do not wait for one another where CDNA's packed adds use them") {
  const std::string assembly =
      assembly_of_first("def f(x: f32[70001]):\n    return sum(x)\n", "gfx942");
  const std::size_t first = assembly.find("global_load_dwordx4");
  const std::size_t last = assembly.rfind("global_load_dwordx4");
  REQUIRE(first < last);
  CHECK(assembly.find("vmcnt(0)", first) > last);
}

TEST_CASE("where there is work for more than 2^32 work-items, blocks take turns") {
  constexpr std::int64_t kSize = (std::int64_t{1} << 38) + 5;
  runtime::Device& device = runtime::device_named("emu:gfx90a");
  const codegen::Program program =
      lower(fmt::format("def f(x: u8[{}]):\n    return x + 1\n", kSize), device.target());
  const std::int64_t blocks = program.plan.launches.at(0).blocks.evaluate({});
  const std::int64_t threads = program.plan.launches.at(0).threads.evaluate({});
  CHECK(blocks * threads <= UINT32_MAX);

  // The whole grid would take hours, so only the first block runs, over pages that cost nothing.
  const runtime::emu::Mapping pages(kSize);
  auto* bytes = reinterpret_cast<std::uint8_t*>(pages.data());
  EmulatedKernel(device, program.kernels.at(0).text, program.kernels.at(0).entry)
      .launch(grid(1, threads), bytes, bytes);
  const auto written_from = [&](std::int64_t start) {
    return std::find_if(bytes + start, bytes + kSize, [](int byte) { return byte != 1; }) -
           (bytes + start);
  };
  const std::int64_t share = written_from(0);
  REQUIRE(share > 0);
  REQUIRE(kSize / share * threads > UINT32_MAX);
  for (std::int64_t start = 0; start < kSize; start += blocks * share) {
    CHECK(written_from(start) == std::min(share, kSize - start));
  }
}

}  // namespace
}  // namespace kiln::test
