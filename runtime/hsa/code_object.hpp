// Reads an AMD code object: an ELF file with a MessagePack note that describes its kernels.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::runtime::hsa {

struct KernelMetadata {
  struct Argument {
    std::string kind;  ///< Such as "global_buffer", "by_value" or "hidden_block_count_x".
    std::uint32_t offset = 0;
    std::uint32_t bytes = 0;

    /// The launcher fills it in, not the caller.
    bool is_hidden() const { return kind.starts_with("hidden_"); }
  };

  std::string name;
  std::string symbol;               ///< Of the kernel's descriptor.
  std::vector<Argument> arguments;  ///< Each lies within `kernarg_bytes`.
  std::uint32_t kernarg_bytes = 0;
  std::uint32_t kernarg_alignment = 0;
  std::uint32_t shared_bytes = 0;   ///< Static, for each group.
  std::uint32_t scratch_bytes = 0;  ///< For each work-item.
  std::uint32_t max_threads = 0;
  std::uint32_t wave = 0;
  bool dynamic_stack = false;
  std::uint32_t registers = 0;  ///< Vector ones.
};

struct CodeObject {
  std::string processor;  ///< "gfx90a", without feature settings.
  std::vector<KernelMetadata> kernels;

  /// Throws if there is none of that name.
  const KernelMetadata& kernel(std::string_view name) const;
};

/// Throws if `elf` is damaged or is something else. Never reads outside it.
CodeObject read_code_object(std::string_view elf);

/// The machine code of one function, as a part of `elf`.
struct FunctionCode {
  std::string_view name;
  std::uint64_t address = 0;
  std::string_view bytes;
};

/// In order of address.
std::vector<FunctionCode> read_functions(std::string_view elf);

}  // namespace kiln::runtime::hsa
