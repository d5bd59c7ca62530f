// Compiled kernels: entries of the cache, and AMD code objects.
#include <elf.h>

#include <array>
#include <cstring>
#include <memory>
#include <string>

#include "base/error.hpp"
#include "cache/entry.hpp"
#include "jit/custom/signature.hpp"
#include "jit/kernel_cache.hpp"
#include "runtime/hsa/code_object.hpp"
#include "runtime/kernel_resources.hpp"
#include "tests/fuzz/helpers.hpp"
#include "tests/fuzz/targets.hpp"

namespace kiln::fuzz {
namespace {

/// An input is a whole file, or else a payload, which is given a header with the right checksum.
std::string sealed_entry(std::string_view input, const cache::Key& key) {
  if (input.starts_with(cache::kEntryMagic)) {
    return std::string(input);
  }
  const cache::Key checksum = cache::Key::of(std::array{key.bytes(), input});
  return std::string(cache::kEntryMagic).append(checksum.bytes()).append(input);
}

/// All that is read from a custom kernel's binary, which is more than from any other.
void parse_cache_entry(std::string_view input) {
  const cache::Key key;
  const std::shared_ptr<const runtime::Binary> stored = detail::unpack_binary(
      cache::read_entry(file_holding(sealed_entry(input, key)), key, cache::Owners::self));
  if (stored == nullptr) {
    fail(ErrorKind::io, "the entry is a miss");
  }
  runtime::Binary binary = *stored;
  for (const std::string& symbol : detail::take_symbols(binary)) {
    runtime::resources_of(binary, symbol);
  }
  custom::describe_parameters(custom::read_signature(binary));
}

Inputs cache_entry_seeds() {
  Inputs seeds;
  for (const std::string_view target : {"sm_80", "gfx942"}) {
    runtime::Binary binary = fixture_kernel(target);
    detail::note_symbol(binary, "_Z7reversePfPKff");
    seeds.push_back(detail::pack_binary(binary));
  }
  const std::string ptx_alone = detail::pack_binary({.portable = fixture_kernel("sm_80").portable});
  seeds.push_back(ptx_alone);
  seeds.push_back(sealed_entry(ptx_alone, {}));
  return seeds;
}

template <class Plain>
std::string bytes_of(const Plain& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

constexpr std::string_view kNoteName("AMDGPU\0\0", 8);

/// The smallest code object that has `metadata`.
std::string object_around(std::string_view metadata) {
  constexpr Elf64_Word kMetadataNote = 32;
  const Elf64_Nhdr note = {7, static_cast<Elf64_Word>(metadata.size()), kMetadataNote};
  const std::string notes = bytes_of(note).append(kNoteName).append(metadata);
  const Elf64_Ehdr header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64},
                             .e_machine = EM_AMDGPU,
                             .e_shoff = sizeof(Elf64_Ehdr),
                             .e_shnum = 1};
  const Elf64_Shdr section = {.sh_type = SHT_NOTE,
                              .sh_offset = sizeof(Elf64_Ehdr) + sizeof(Elf64_Shdr),
                              .sh_size = notes.size()};
  return bytes_of(header) + bytes_of(section) + notes;
}

/// An input is a whole ELF file, or else only its metadata.
void parse_code_object(std::string_view input) {
  if (!input.starts_with(ELFMAG)) {
    runtime::hsa::read_code_object(object_around(input));
    return;
  }
  runtime::hsa::read_code_object(input);
  for (const runtime::hsa::FunctionCode& function : runtime::hsa::read_functions(input)) {
    // A sanitizer sees the copy leave the file.
    std::string(function.name).append(function.bytes);
  }
}

Inputs code_object_seeds() {
  const std::string elf = fixture_kernel("gfx942").code;
  const std::size_t name = elf.find(kNoteName);
  Elf64_Nhdr note = {};
  std::memcpy(&note, &elf.at(name - sizeof note), sizeof note);
  return {elf, elf.substr(name + kNoteName.size(), note.n_descsz)};
}

}  // namespace

const FuzzTarget kCacheEntry = {"cache_entry", parse_cache_entry, cache_entry_seeds, true};
const FuzzTarget kCodeObject = {"code_object", parse_code_object, code_object_seeds};

}  // namespace kiln::fuzz
