#include "codegen/matmul/unit.hpp"

#include "base/dtype.hpp"
#include "embedded/matmul.hpp"

namespace kiln::codegen::matmul {
namespace {

std::optional<Unit> nvidia_unit(const Target& target, DType dtype, bool tf32) {
  const bool has_instruction = dtype == f16 || dtype == bf16 || dtype == i8 || dtype == f64 || tf32;
  if (target.generation < 80 || !has_instruction) {
    return std::nullopt;
  }
  return Unit{.name = "mma.sync",
              .source = embedded::matmul_unit_nvidia,
              .dtype = dtype,
              .groups = 4,
              .terms_per_clock = dtype == f64 ? 128 : 2560 / dtype_bytes(dtype),
              .is_tf32 = tf32};
}

// 0 for the gfx9 processors that are not CDNA.
int cdna_generation(std::string_view name) {
  if (name.starts_with("gfx94") || name == "gfx950") {
    return 3;
  }
  return name == "gfx90a" ? 2 : name == "gfx908" ? 1 : 0;
}

std::optional<Unit> mfma_unit(const Target& target, DType dtype, bool tf32) {
  const int generation = cdna_generation(target.name);
  const bool is_narrow = dtype == f16 || dtype == bf16 || dtype == i8;
  if (generation < (dtype == f64 ? 2 : 1) || !(is_narrow || dtype == f32 || dtype == f64)) {
    return std::nullopt;
  }
  const bool is_tf32 = tf32 && target.name.starts_with("gfx94");
  const int narrow_terms = generation < 3 ? 512 : 2048 / dtype_bytes(dtype);
  return Unit{.name = "MFMA",
              .source = embedded::matmul_unit_mfma,
              .dtype = dtype,
              .groups = 4,
              .terms_per_clock = is_narrow || is_tf32 ? narrow_terms : 128,
              .generation = generation,
              .is_tf32 = is_tf32};
}

std::optional<Unit> wmma_unit(const Target& target, DType dtype) {
  if (target.generation < 11 || !(dtype == f16 || dtype == bf16 || dtype == i8)) {
    return std::nullopt;
  }
  return Unit{.name = "WMMA",
              .source = embedded::matmul_unit_wmma,
              .dtype = dtype,
              .groups = 2,
              .terms_per_clock = target.generation == 11 ? 256 : 1024 / dtype_bytes(dtype),
              .generation = target.generation};
}

}  // namespace

void Unit::define(Definitions& definitions) const {
  definitions.constant("kGeneration", generation);
  definitions.append(fmt::format("#define KILN_FORMAT {}", is_tf32 ? "tf32" : dtype_name(dtype)));
  definitions.append(embedded::matmul_unit_common);
  definitions.append(source);
}

std::optional<Unit> unit_for(const Problem& problem) {
  const DType given = problem.input_dtype();
  // Every fp8 value is an f16.
  const DType dtype = given == f8e4m3 || given == f8e5m2 ? f16 : given;
  return unit_for(problem.program().target(), dtype, dtype == f32 && problem.body().tf32);
}

std::optional<Unit> unit_for(const Target& target, DType dtype, bool tf32) {
  if (target.backend == Backend::cuda) {
    return nvidia_unit(target, dtype, tf32);
  }
  return target.generation == 9 ? mfma_unit(target, dtype, tf32) : wmma_unit(target, dtype);
}

}  // namespace kiln::codegen::matmul
