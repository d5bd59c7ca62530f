#include "codegen/matmul/wgmma.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <vector>

#include "base/dtype.hpp"

namespace kiln::codegen::matmul {
namespace {

std::string_view ptx_type(DType dtype) {
  switch (dtype) {
    case f32:
      return "tf32";
    case i8:
      return "s8";
    case f8e4m3:
      return "e4m3";
    case f8e5m2:
      return "e5m2";
    default:
      return dtype_name(dtype);
  }
}

std::string asm_operands(int first, int count) {
  std::vector<std::string> places;
  for (int place = first; place < first + count; ++place) {
    places.push_back(fmt::format("%{}", place));
  }
  return fmt::format("{{{}}}", fmt::join(places, ", "));
}

std::string asm_constraints(std::string_view constraint, std::string_view array, int count) {
  std::vector<std::string> elements;
  for (int element = 0; element < count; ++element) {
    elements.push_back(fmt::format("\"{}\"({}[{}])", constraint, array, element));
  }
  return fmt::to_string(fmt::join(elements, ", "));
}

}  // namespace

std::string wgmma_wrapper(std::string_view name, DType dtype, int columns, WgmmaLeft left,
                          bool right_along_depth) {
  constexpr int kLeftWords = 4;
  const bool in_registers = left == WgmmaLeft::registers;
  std::string modifiers = dtype == i8 ? "" : ", 1, 1";
  if (dtype_bytes(dtype) == 2) {
    modifiers += in_registers ? "" : fmt::format(", {:d}", left == WgmmaLeft::along_lines);
    modifiers += fmt::format(", {:d}", !right_along_depth);
  }
  const int count = columns / 2;
  return fmt::format(
      "KILN_INLINE void {name}(Sum* sums, {left_type} left, u64 right, u32 adds) {{\n"
      "  asm volatile(\"{{ .reg .pred adds; setp.ne.u32 adds, %{adds}, 0;\"\n"
      "      \" wgmma.mma_async.sync.aligned.m64n{columns}k{depth}.{sum}.{type}.{type}\"\n"
      "      \" {sums}, {left}, %{right}, adds{modifiers}; }}\"\n"
      "      : {outputs}\n"
      "      : \"r\"(adds), \"l\"(right), {left_inputs});\n"
      "}}",
      fmt::arg("name", name), fmt::arg("left_type", in_registers ? "const u32*" : "u64"),
      fmt::arg("adds", count), fmt::arg("columns", columns),
      fmt::arg("depth", 32 / dtype_bytes(dtype)), fmt::arg("sum", dtype == i8 ? "s32" : "f32"),
      fmt::arg("type", ptx_type(dtype)), fmt::arg("sums", asm_operands(0, count)),
      fmt::arg("left",
               in_registers ? asm_operands(count + 2, kLeftWords) : fmt::format("%{}", count + 2)),
      fmt::arg("right", count + 1), fmt::arg("modifiers", modifiers),
      fmt::arg("outputs", asm_constraints(dtype == i8 ? "+r" : "+f", "sums", count)),
      fmt::arg("left_inputs",
               in_registers ? asm_constraints("r", "left", kLeftWords) : "\"l\"(left)"));
}

}  // namespace kiln::codegen::matmul
