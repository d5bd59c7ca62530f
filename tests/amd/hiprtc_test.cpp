// Real hipRTC and the real HSA library, on a machine that need not have a GPU.
#include <doctest/doctest.h>
#include <unistd.h>

#include <algorithm>
#include <random>

#include "jit/compilers/compiler.hpp"
#include "runtime/hsa/backend.hpp"
#include "runtime/hsa/code_object.hpp"
#include "tests/amd/hip_kernels.hpp"
#include "tests/support/failures.hpp"

namespace kiln::test {
namespace {

using runtime::hsa::read_code_object;

const std::string kEntry = "compute";

std::string kernel_of(const std::string& expression) {
  return "extern \"C\" __global__ void compute(float* x) { x[0] = " + expression + "; }";
}

runtime::Binary compile(const Target& target, const std::string& source) {
  return detail::hiprtc_compiler().compile({target, source, kEntry});
}

bool assembly_has(const std::string& expression, bool fast_math, std::string_view instruction) {
  return detail::hiprtc_compiler()
             .assembly({parse_target("gfx942"), kernel_of(expression), kEntry, fast_math})
             .find(instruction) != std::string::npos;
}

TEST_CASE("only real processors are targets") {
  for (const char* name : {"gfx9999", "gfx", "gfx1100:xnack-", "gfx11-generic", "gfx803", "GFX942",
                           "sm_99", "sm_80a", "sm_090", "sm_90b", "sm_"}) {
    check_fails(ErrorKind::unavailable, "unknown target", [&] { parse_target(name); });
  }
  CHECK(parse_target("gfx908").wave == 64);
  CHECK(parse_target("gfx1151").wave == 32);
  CHECK(parse_target("sm_120a").generation == 120);
}

TEST_CASE("a processor that this ROCm does not know is an error") {
  Target target = parse_target("gfx942");
  target.name = "gfx9999";
  check_fails(ErrorKind::unavailable, "does not know target 'gfx9999'",
              [&] { compile(target, kernel_of("1")); });
}

TEST_CASE("a mistake in the source gives the compiler's log") {
  check_fails(ErrorKind::compile, "undeclared identifier 'missing'",
              [] { compile(parse_target("gfx90a"), kernel_of("missing")); });
}

TEST_CASE("an unusable TMPDIR is named") {
  const ScopedVariable folder("TMPDIR", "/dev/null/tmp");
  check_fails(ErrorKind::io, "'/dev/null/tmp': Not a directory; set TMPDIR",
              [] { compile(parse_target("gfx90a"), kernel_of("1")); });
}

TEST_CASE("the compiler's identity holds no path") {
  const std::string& identity = detail::hiprtc_compiler().identity();
  CHECK(identity.find("comgr") != std::string::npos);
  CHECK(identity.find('/') == std::string::npos);
}

TEST_CASE("arithmetic is exact unless fast maths is asked for") {
  CHECK(!assembly_has("x[1] * x[2] + x[3]", false, "v_fma"));
  CHECK(assembly_has("x[1] * x[2] + x[3]", true, "v_fma"));
  CHECK(assembly_has("x[1] / x[2]", false, "v_div_fixup_f32"));
  CHECK(!assembly_has("x[1] / x[2]", true, "v_div_fixup_f32"));
  // A correctly rounded root corrects the instruction's result with its residual.
  CHECK(assembly_has("sqrtf(x[1])", false, "v_fma"));
  // Canonicalising a denormal constant folds to zero where denormals are flushed.
  CHECK(assembly_has("__builtin_canonicalizef(0x1234p-149f)", false, "0x1234"));
  CHECK(!assembly_has("__builtin_canonicalizef(0x1234p-149f)", true, "0x1234"));
}

TEST_CASE("a code object's metadata is read") {
  const runtime::hsa::CodeObject object =
      read_code_object(hip_kernels(parse_target("gfx90a")).code);
  CHECK(object.processor == "gfx90a");
  const runtime::hsa::KernelMetadata& kernel = object.kernel("describe");
  CHECK(kernel.symbol == "describe.kd");
  CHECK(kernel.wave == 64);
  CHECK(kernel.max_threads == 256);
  CHECK(kernel.shared_bytes == 256 * 4);
  CHECK(kernel.scratch_bytes >= 64 * 4);
  CHECK(kernel.kernarg_bytes == 16 + 256);
  REQUIRE(kernel.arguments.size() > 2);
  CHECK(kernel.arguments[0].kind == "global_buffer");
  CHECK(kernel.arguments[1].offset == 8);
  CHECK(kernel.arguments[1].bytes == 4);
  CHECK(kernel.arguments[2].kind == "hidden_block_count_x");
  CHECK(kernel.arguments[2].offset == 16);
  check_fails(ErrorKind::device, "no kernel 'absent'", [&] { object.kernel("absent"); });
}

TEST_CASE("a damaged code object is refused, or read within its bounds") {
  const std::string whole = hip_kernels(parse_target("gfx90a")).code;
  for (std::size_t size = 0; size < whole.size(); size += 97) {
    check_fails(ErrorKind::device, "not a valid AMD code object",
                [&] { read_code_object(whole.substr(0, size)); });
  }
  std::mt19937 random(1);
  int refused = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    std::string damaged = whole;
    for (int change = 0; change < 4; ++change) {
      damaged[random() % damaged.size()] = static_cast<char>(random());
    }
    try {
      for (const auto& function : runtime::hsa::read_functions(damaged)) {
        CHECK(function.bytes.data() + function.bytes.size() <= damaged.data() + damaged.size());
      }
      read_code_object(damaged);
    } catch (const Error&) {
      ++refused;
    }
  }
  CHECK(refused > 100);
}

TEST_CASE("the real HSA library says why there is no device") {
  if (access("/dev/kfd", F_OK) == 0) {
    skip("this machine has AMD's kernel driver");
    return;
  }
  const runtime::Discovery found = runtime::discover_hip();
  CHECK(found.count == 0);
  CHECK_MESSAGE(found.why_none.starts_with("the HSA runtime did not start: there is no /dev/kfd"),
                found.why_none);
}

}  // namespace
}  // namespace kiln::test
