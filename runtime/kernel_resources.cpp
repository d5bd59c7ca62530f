#include "runtime/kernel_resources.hpp"

#include <elf.h>

#include <cstring>
#include <string_view>

#include "kiln/error.hpp"
#include "runtime/hsa/code_object.hpp"

namespace kiln::runtime {
namespace {

// A cubin's `.nv.info` is a list of attributes: a format, a kind, and a length or a small value.
struct CubinAttribute {
  static constexpr std::uint8_t kHasPayload = 4;
  static constexpr std::uint8_t kStackBytes = 0x12;
  static constexpr std::uint8_t kRegisters = 0x2f;

  std::uint8_t format;
  std::uint8_t kind;
  std::uint16_t length;
};

/// Zeros where `bytes` ends too soon, so a malformed file gives wrong figures and nothing worse.
template <class T>
T record_at(std::string_view bytes, std::uint64_t offset) {
  T value = {};
  if (offset <= bytes.size() && sizeof value <= bytes.size() - offset) {
    std::memcpy(&value, &bytes[offset], sizeof value);
  }
  return value;
}

std::string_view name_at(std::string_view bytes, std::uint64_t offset) {
  const std::string_view rest = bytes.substr(std::min(offset, bytes.size()));
  return rest.substr(0, rest.find('\0'));
}

void read_cubin(std::string_view elf, KernelResources& resources) {
  const auto header = record_at<Elf64_Ehdr>(elf, 0);
  const auto section = [&](std::uint64_t number) {
    return record_at<Elf64_Shdr>(elf, header.e_shoff + number * sizeof(Elf64_Shdr));
  };
  Elf64_Shdr attributes = {};
  Elf64_Shdr symbols = {};
  for (std::uint64_t number = 0; number < header.e_shnum; ++number) {
    const Elf64_Shdr found = section(number);
    const std::string_view name =
        name_at(elf, section(header.e_shstrndx).sh_offset + found.sh_name);
    if (name == ".nv.shared." + resources.name) {
      resources.shared_bytes = static_cast<int>(found.sh_size);
    } else if (name == ".nv.info") {
      attributes = found;
    } else if (found.sh_type == SHT_SYMTAB) {
      symbols = found;
    }
  }
  const std::string_view list =
      elf.substr(std::min(attributes.sh_offset, elf.size()), attributes.sh_size);
  for (std::uint64_t at = 0; at < list.size(); at += sizeof(CubinAttribute)) {
    const auto attribute = record_at<CubinAttribute>(list, at);
    if (attribute.format != CubinAttribute::kHasPayload) {
      continue;
    }
    const auto [number, value] =
        record_at<std::array<std::uint32_t, 2>>(list, at + sizeof attribute);
    at += attribute.length;
    const auto symbol = record_at<Elf64_Sym>(elf, symbols.sh_offset + number * sizeof(Elf64_Sym));
    if (name_at(elf, section(symbols.sh_link).sh_offset + symbol.st_name) != resources.name) {
      continue;
    }
    if (attribute.kind == CubinAttribute::kRegisters) {
      resources.registers = static_cast<int>(value);
    } else if (attribute.kind == CubinAttribute::kStackBytes) {
      resources.stack_bytes = static_cast<int>(value);
    }
  }
}

void read_amd_object(std::string_view elf, KernelResources& resources) {
  try {
    const hsa::CodeObject object = hsa::read_code_object(elf);
    const hsa::KernelMetadata& kernel = object.kernel(resources.name);
    resources.registers = static_cast<int>(kernel.registers);
    resources.shared_bytes = static_cast<int>(kernel.shared_bytes);
    resources.stack_bytes = static_cast<int>(kernel.scratch_bytes);
  } catch (const Error&) {
    resources.registers = 0;  // Loading it is what reports the damage.
  }
}

}  // namespace

KernelResources resources_of(const Binary& binary, const std::string& entry) {
  KernelResources resources = {.name = entry};
  const auto machine = record_at<Elf64_Ehdr>(binary.code, 0).e_machine;
  if (machine == EM_CUDA) {
    read_cubin(binary.code, resources);
  } else if (machine == EM_AMDGPU) {
    read_amd_object(binary.code, resources);
  }
  return resources;
}

std::shared_ptr<Kernel> with_resources(std::shared_ptr<Kernel> kernel, const Binary& binary,
                                       const std::string& entry) {
  kernel->resources = resources_of(binary, entry);
  return kernel;
}

}  // namespace kiln::runtime
