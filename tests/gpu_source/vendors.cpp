// What the vendors' own compilers make of printed source. They need no GPU.
#include <doctest/doctest.h>

#include "codegen/gpu_source/printer.hpp"
#include "jit/compilers/compiler.hpp"
#include "tests/gpu_source/kernels.hpp"
#include "tests/support/compilers.hpp"
#include "tests/support/search.hpp"

namespace kiln::test {
namespace {

std::string assembly_of(const codegen::Kernel& kernel, const Target& target) {
  return detail::compiler_for(target).assembly(
      {target, codegen::print_gpu_source(kernel, target), kernel.name});
}

TEST_CASE("every instruction compiles for NVIDIA and AMD") {
  for (const char* name : {"sm_75", "sm_90a", "gfx90a", "gfx1100"}) {
    const Target target = parse_target(name);
    if (!has_compiler(target)) {
      continue;
    }
    for (const codegen::Kernel& kernel :
         {operations_kernel(f32, float_operations(f32)),
          operations_kernel(f64, float_operations(f64)), cast_kernel(f16, f32, 8),
          cast_kernel(f32, f16, 8), moves_kernel(boolean), moves_kernel(f64),
          row_sum_kernel(i64, target.wave), row_sum_kernel(f64, target.wave), fault_kernel()}) {
      INFO(target.name, ": ", kernel.name);
      const std::string source = codegen::print_gpu_source(kernel, target);
      CHECK(occurrences(source, "#include") == 0);
      CHECK(!detail::compiler_for(target).compile({target, source, kernel.name}).code.empty());
    }
  }
}

TEST_CASE("on NVIDIA a held row is read by predicated 16-byte loads and converted in pairs") {
  const Target target = parse_target("sm_90a");
  if (!has_compiler(target)) {
    return;
  }
  const std::string ptx = assembly_of(held_row_kernel(target.wave, 2), target);
  CHECK(occurrences(ptx, "@p ld.global.nc.v4.u32") == kRowVectors);
  CHECK(occurrences(ptx, "st.global.v4") == kRowVectors);
  CHECK(occurrences(ptx, "cvt.rn.bf16x2.f32") == 4 * kRowVectors);
  CHECK(occurrences(ptx, "shfl.sync.bfly") == 5);
  CHECK(occurrences(ptx, ".reqnctapercluster 2") == 1);
  CHECK(occurrences(ptx, ".local") == 0);
}

TEST_CASE("on AMD a held row's 16-byte loads are all in flight before the first wait") {
  for (const char* name : {"gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201"}) {
    const Target target = parse_target(name);
    if (!has_compiler(target)) {
      continue;
    }
    INFO(target.name);
    const std::string code = assembly_of(held_row_kernel(target.wave, 1), target);
    const std::string width = target.generation >= 11 ? "b128" : "dwordx4";
    const std::size_t wait = code.find(target.generation >= 12 ? "s_wait_loadcnt" : "vmcnt");
    CHECK(occurrences(code.substr(0, wait), "global_load_" + width) == kRowVectors);
    CHECK(occurrences(code, "global_store_" + width) == kRowVectors);
    CHECK(occurrences(code, "scratch_") + occurrences(code, "buffer_store") == 0);
  }
}

TEST_CASE("on AMD the shim gives the same instructions as hipRTC's own header") {
  const Target target = parse_target("gfx942");
  if (!has_compiler(target)) {
    return;
  }
  detail::Compiler& compiler = detail::compiler_for(target);
  for (const codegen::Kernel& kernel :
       {operations_kernel(f32, float_operations(f32)),
        operations_kernel(f64, float_operations(f64)), fault_kernel()}) {
    INFO(kernel.name);
    const std::string generated = codegen::print_gpu_source(kernel, target);
    const std::string unmarked = generated.substr(generated.find('\n'));
    const detail::CompileJob with_shim = {target, generated, kernel.name};
    const detail::CompileJob with_header = {target, unmarked, kernel.name};
    CHECK(compiler.options(with_shim) != compiler.options(with_header));
    CHECK((compiler.assembly(with_shim) == compiler.assembly(with_header)));
  }
}

TEST_CASE("the emulator is given the very source that the GPU is") {
  for (const char* name : {"sm_90a", "gfx90a"}) {
    const Target target = parse_target(name);
    CHECK(codegen::print_gpu_source(held_row_kernel(target.wave, 1), target) ==
          codegen::print_gpu_source(held_row_kernel(target.wave, 1), emulated_target(name)));
  }
}

}  // namespace
}  // namespace kiln::test
