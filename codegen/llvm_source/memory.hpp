#pragma once

#include <string>

#include "codegen/llvm_source/function.hpp"

namespace kiln::codegen::llvm_source {

/// A load, store or atomic addition of the kernel IR.
struct Access {
  std::string base;
  Type type;
  Term offset;
  const Term* mask = nullptr;
  int alignment = 0;
};

Term write_load(const Access& access);
void write_store(const Access& access, const Term& value);
/// The access has no mask, and a scalar offset.
void write_store_past_caches(const Access& access, const Term& value);
void write_prefetch(const Access& access);
void write_atomic_add(const Access& access, const Term& value);

}  // namespace kiln::codegen::llvm_source
