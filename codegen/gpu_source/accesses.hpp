#pragma once

#include <cstdint>
#include <string>

#include "codegen/gpu_source/elements.hpp"
#include "codegen/kernel/kernel.hpp"

namespace kiln::codegen::gpu {

/// The memory that an instruction touches: the lanes of `type`, at `offset + displacement`.
struct Access {
  const Buffer& buffer;
  std::string buffer_name;
  Type type;
  int alignment = 0;
  const Operand& offset;
  /// Added in 64 bits, where it becomes the instruction's immediate and costs no register.
  std::int64_t displacement = 0;
  bool never_changes = false;
  const Operand* mask = nullptr;
};

Lanes print_load(Writer& writer, const Access& access);
void print_store(Writer& writer, const Access& access, const Operand& value);
void print_atomic_add(Writer& writer, const Access& access, const Operand& value);
void print_cluster_store(Writer& writer, const Access& access, const Operand& value,
                         const Operand& block);

}  // namespace kiln::codegen::gpu
