#include "tests/cuda/compile.hpp"
#include "tests/support/failures.hpp"

namespace kiln::test {
namespace {

constexpr const char* kArithmetic = R"(
float combine(const float* x) { return (x[0] * x[1] + x[2]) / sqrtf(x[3]); }
extern "C" __global__ void kernel(float* x) { x[4] = combine(x); }
)";

bool holds(const std::string& text, const char* part) {
  return text.find(part) != std::string::npos;
}

TEST_CASE("NVRTC gives a cubin and PTX, with exact arithmetic unless fast_math is on") {
  if (!have_nvrtc()) {
    return;
  }
  const runtime::Binary exact = compile(kArithmetic, "sm_90a");
  CHECK(exact.code.starts_with("\177ELF"));
  CHECK(exact.code == compile(kArithmetic, "sm_90a").code);
  for (const char* part :
       {".target sm_90a", "mul.rn.f32", "add.rn.f32", "div.rn.f32", "sqrt.rn.f32"}) {
    CHECK_MESSAGE(holds(exact.portable, part), std::string(part));
  }
  const runtime::Binary fast = compile(kArithmetic, "sm_80", true);
  CHECK(holds(fast.portable, "fma.rn.f32"));
  CHECK_FALSE(holds(fast.portable, ".ftz"));
}

TEST_CASE("a GPU newer than NVRTC gets PTX, and one that is too old is an error") {
  if (!have_nvrtc()) {
    return;
  }
  const auto compile_for = [](int generation) {
    return detail::nvrtc_compiler().compile({nvidia_target(generation), kArithmetic, "kernel"});
  };
  check_fails(ErrorKind::unavailable, "can't compile for sm_35", [&] { compile_for(35); });
  runtime::Binary binary;
  const std::string warning = standard_error_of([&] { binary = compile_for(190); });
  CHECK(holds(warning, "does not know sm_190"));
  CHECK(binary.code.empty());
  CHECK(holds(binary.portable, ".entry kernel"));
}

TEST_CASE("a compile error shows NVRTC's log") {
  if (have_nvrtc()) {
    check_fails(ErrorKind::compile, "kernel.cu(2): error: identifier \"mistake\" is undefined",
                [] { compile("\n__global__ void kernel() { mistake(); }", "sm_80"); });
  }
}

}  // namespace
}  // namespace kiln::test
