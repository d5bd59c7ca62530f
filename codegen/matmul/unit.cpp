#include "codegen/matmul/unit.hpp"

#include "base/dtype.hpp"

namespace kiln::embedded {
extern const std::string_view matmul_unit_common;
extern const std::string_view matmul_unit_nvidia;
}  // namespace kiln::embedded

namespace kiln::codegen::matmul {
namespace {

std::optional<Unit> nvidia_unit(const Target& target, DType dtype, bool tf32) {
  const bool has_instruction = dtype == f16 || dtype == bf16 || dtype == i8 || dtype == f64 || tf32;
  if (target.generation < 80 || !has_instruction) {
    return std::nullopt;
  }
  return Unit{"mma.sync", embedded::matmul_unit_nvidia, dtype, 4,
              dtype == f64 ? 128 : 2560 / dtype_bytes(dtype)};
}

}  // namespace

void Unit::define(const Problem& problem, Definitions& definitions) const {
  const bool tf32 = dtype == f32 && problem.body().tf32;
  definitions.append(fmt::format("#define KILN_FORMAT {}", tf32 ? "tf32" : dtype_name(dtype)));
  definitions.append(embedded::matmul_unit_common);
  definitions.append(source);
}

std::optional<Unit> unit_for(const Problem& problem) {
  const Target& target = problem.program().target();
  const DType given = problem.input_dtype();
  // Every fp8 value is an f16.
  const DType dtype = given == f8e4m3 || given == f8e5m2 ? f16 : given;
  const bool tf32 = dtype == f32 && problem.body().tf32;
  return target.backend == Backend::cuda ? nvidia_unit(target, dtype, tf32) : std::nullopt;
}

}  // namespace kiln::codegen::matmul
