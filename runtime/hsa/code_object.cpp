#include "runtime/hsa/code_object.hpp"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>

#include "base/arithmetic.hpp"
#include "base/error.hpp"
#include "base/json.hpp"

namespace kiln::runtime::hsa {
namespace {

constexpr std::uint32_t kMetadataNote = 32;  // NT_AMDGPU_METADATA

[[noreturn]] void damaged(std::string_view why) {
  fail(ErrorKind::device, "not a valid AMD code object: {}", why);
}

std::string_view slice(std::string_view bytes, std::uint64_t offset, std::uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset) {
    damaged("it is cut short");
  }
  return bytes.substr(offset, size);
}

template <class T>
T read(std::string_view bytes, std::uint64_t offset) {
  T value;
  const std::string_view part = slice(bytes, offset, sizeof(T));
  std::memcpy(&value, part.data(), part.size());
  return value;
}

std::vector<Elf64_Shdr> read_sections(std::string_view elf) {
  const auto header = read<Elf64_Ehdr>(elf, 0);
  if (!elf.starts_with(ELFMAG) || header.e_ident[EI_CLASS] != ELFCLASS64 ||
      header.e_machine != EM_AMDGPU) {
    damaged("it is not an ELF file for an AMD GPU");
  }
  const std::string_view table = slice(elf, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
  std::vector<Elf64_Shdr> sections;
  for (std::size_t offset = 0; offset < table.size(); offset += sizeof(Elf64_Shdr)) {
    sections.push_back(read<Elf64_Shdr>(table, offset));
  }
  return sections;
}

std::string_view contents(std::string_view elf, const Elf64_Shdr& section) {
  return slice(elf, section.sh_offset, section.sh_size);
}

std::string_view find_metadata(std::string_view elf) {
  for (const Elf64_Shdr& section : read_sections(elf)) {
    const std::string_view notes = section.sh_type == SHT_NOTE ? contents(elf, section) : "";
    for (std::uint64_t offset = 0; offset < notes.size();) {
      const auto note = read<Elf64_Nhdr>(notes, offset);
      const std::uint64_t name = offset + sizeof(note);
      const std::uint64_t body = name + round_up(note.n_namesz, 4);
      if (note.n_type == kMetadataNote && slice(notes, name, note.n_namesz).starts_with("AMDGPU")) {
        return slice(notes, body, note.n_descsz);
      }
      offset = body + round_up(note.n_descsz, 4);
    }
  }
  damaged("it has no metadata");
}

/// The library reads MessagePack by recursion, with no limit.
class NestingCheck final : public JsonStructureVisitor {
 public:
  bool key(std::string& /*key*/) override { return true; }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const nlohmann::json::exception& error) override {
    damaged(error.what());
  }

 private:
  bool enter() override {
    constexpr int kDeepest = 16;
    if (++depth_ > kDeepest) {
      damaged("its metadata is nested too deeply");
    }
    return true;
  }

  bool leave() override {
    --depth_;
    return true;
  }

  int depth_ = 0;
};

nlohmann::json parse_metadata(std::string_view bytes) {
  NestingCheck check;
  nlohmann::json::sax_parse(bytes, &check, nlohmann::json::input_format_t::msgpack);
  return nlohmann::json::from_msgpack(bytes);
}

KernelMetadata read_kernel(const nlohmann::json& entry) {
  const auto number = whole_number<std::uint32_t>;
  KernelMetadata kernel = {.name = entry.at(".name"),
                           .symbol = entry.at(".symbol"),
                           .kernarg_bytes = number(entry.at(".kernarg_segment_size")),
                           .kernarg_alignment = number(entry.at(".kernarg_segment_align")),
                           .shared_bytes = number(entry.at(".group_segment_fixed_size")),
                           .scratch_bytes = number(entry.at(".private_segment_fixed_size")),
                           .max_threads = number(entry.at(".max_flat_workgroup_size")),
                           .wave = number(entry.at(".wavefront_size")),
                           .dynamic_stack = entry.value(".uses_dynamic_stack", false),
                           .registers = number(entry.value(".vgpr_count", nlohmann::json(0)))};
  if (kernel.max_threads == 0) {
    damaged("a kernel allows no threads");
  }
  for (const nlohmann::json& listed : entry.value(".args", nlohmann::json::array())) {
    KernelMetadata::Argument argument = {.kind = listed.at(".value_kind"),
                                         .offset = number(listed.at(".offset")),
                                         .bytes = number(listed.at(".size"))};
    if (std::uint64_t{argument.offset} + argument.bytes > kernel.kernarg_bytes) {
      damaged("an argument lies outside the argument block");
    }
    kernel.arguments.push_back(std::move(argument));
  }
  return kernel;
}

const Elf64_Shdr& section_at(const std::vector<Elf64_Shdr>& sections, std::size_t index) {
  if (index >= sections.size()) {
    damaged("it refers to a section that is not there");
  }
  return sections[index];
}

}  // namespace

const KernelMetadata& CodeObject::kernel(std::string_view name) const {
  const auto found = std::ranges::find(kernels, name, &KernelMetadata::name);
  if (found == kernels.end()) {
    fail(ErrorKind::device, "the code object has no kernel '{}'", name);
  }
  return *found;
}

CodeObject read_code_object(std::string_view elf) {
  try {
    const nlohmann::json metadata = parse_metadata(find_metadata(elf));
    // Such as "amdgcn-amd-amdhsa--gfx90a:xnack-".
    const std::string target = metadata.at("amdhsa.target");
    const std::string triple = target.substr(0, target.find(':'));
    CodeObject object = {.processor = triple.substr(triple.rfind('-') + 1)};
    for (const nlohmann::json& entry : metadata.at("amdhsa.kernels")) {
      object.kernels.push_back(read_kernel(entry));
    }
    return object;
  } catch (const nlohmann::json::exception& error) {
    damaged(error.what());
  }
}

std::vector<FunctionCode> read_functions(std::string_view elf) {
  const std::vector<Elf64_Shdr> sections = read_sections(elf);
  const auto table = std::ranges::find(sections, Elf64_Word{SHT_SYMTAB}, &Elf64_Shdr::sh_type);
  if (table == sections.end()) {
    damaged("it has no symbol table");
  }
  const std::string_view symbols = contents(elf, *table);
  const std::string_view names = contents(elf, section_at(sections, table->sh_link));
  std::vector<FunctionCode> functions;
  for (std::size_t offset = 0; offset < symbols.size(); offset += sizeof(Elf64_Sym)) {
    const auto symbol = read<Elf64_Sym>(symbols, offset);
    if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC) {
      continue;
    }
    const Elf64_Shdr& text = section_at(sections, symbol.st_shndx);
    const std::size_t name_end = std::min(names.find('\0', symbol.st_name), names.size());
    functions.push_back(
        {.name = slice(names, symbol.st_name, name_end - symbol.st_name),
         .address = symbol.st_value,
         .bytes = slice(contents(elf, text), symbol.st_value - text.sh_addr, symbol.st_size)});
  }
  std::ranges::sort(functions, {}, &FunctionCode::address);
  return functions;
}

}  // namespace kiln::runtime::hsa
