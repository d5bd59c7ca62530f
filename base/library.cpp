#include "base/library.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <link.h>
#include <sodium.h>

#include <array>
#include <cstring>
#include <filesystem>
#include <optional>

#include "base/arithmetic.hpp"
#include "base/error.hpp"
#include "base/files.hpp"

namespace kiln {
namespace {

std::string to_hex(std::string_view bytes) {
  const std::span digits(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
  return fmt::format("{:02x}", fmt::join(digits, ""));
}

/// The record at `offset`, with zeros for whatever lies past the end of the file.
template <class Record>
Record read_record(const InputFile& file, std::uint64_t offset) {
  Record record = {};
  const std::string bytes = file.read(offset, sizeof record);
  std::memcpy(&record, bytes.data(), bytes.size());
  return record;
}

std::optional<std::string> build_id_in(const InputFile& file, const ElfW(Phdr) & notes) {
  constexpr std::size_t kLongestId = 64;
  constexpr std::string_view kOwner("GNU\0", 4);
  const std::int64_t alignment = notes.p_align == 8 ? 8 : 4;
  const std::uint64_t end = std::min<std::uint64_t>(notes.p_offset + notes.p_filesz, file.size());
  for (std::uint64_t offset = notes.p_offset; offset < end;) {
    const auto note = read_record<ElfW(Nhdr)>(file, offset);
    const std::uint64_t body =
        offset + round_up(std::int64_t{sizeof note} + note.n_namesz, alignment);
    if (note.n_type == NT_GNU_BUILD_ID && note.n_descsz <= kLongestId &&
        file.read(offset + sizeof note, kOwner.size()) == kOwner) {
      return to_hex(file.read(body, note.n_descsz));
    }
    offset = body + round_up(note.n_descsz, alignment);
  }
  return std::nullopt;
}

std::optional<std::string> build_id(const InputFile& file) {
  const auto header = read_record<ElfW(Ehdr)>(file, 0);
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) {
    return std::nullopt;
  }
  for (std::uint64_t number = 0; number < header.e_phnum; ++number) {
    const auto segment =
        read_record<ElfW(Phdr)>(file, header.e_phoff + number * header.e_phentsize);
    if (segment.p_type != PT_NOTE) {
      continue;
    }
    if (std::optional<std::string> id = build_id_in(file, segment)) {
      return id;
    }
  }
  return std::nullopt;
}

std::string hash_of_samples(const InputFile& file) {
  constexpr std::uint64_t kSamples = 16;
  constexpr std::size_t kSampleBytes = 512;
  std::string samples;
  for (std::uint64_t sample = 0; sample < kSamples; ++sample) {
    samples += file.read(file.size() * sample / kSamples, kSampleBytes);
  }
  std::array<unsigned char, crypto_generichash_BYTES_MIN> digest = {};
  crypto_generichash(digest.data(), digest.size(),
                     reinterpret_cast<const unsigned char*>(samples.data()), samples.size(),
                     nullptr, 0);
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

}  // namespace

std::vector<std::string> Library::candidates(std::span<const std::string> names,
                                             std::span<const std::string> folders) {
  std::vector<std::string> paths;
  for (const std::string& folder : folders) {
    for (const std::string& name : names) {
      paths.push_back(folder.empty() ? name : fmt::format("{}/{}", folder, name));
    }
  }
  return paths;
}

Library Library::open(std::string_view what, std::span<const std::string> candidates) {
  std::vector<std::string> absent;
  std::string failures;
  for (const std::string& candidate : candidates) {
    if (void* handle = dlopen(candidate.c_str(), RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE)) {
      return {what, handle};
    }
    const std::string_view reason = dlerror();
    if (reason.starts_with(candidate + ": ") && reason.ends_with(std::strerror(ENOENT))) {
      absent.push_back(candidate);
    } else {
      failures +=
          fmt::format("{}{} does not load ({})", failures.empty() ? "" : "; ", candidate, reason);
    }
  }
  if (!failures.empty()) {
    fail(ErrorKind::unavailable, "{} can't be used: {}", what, failures);
  }
  fail(ErrorKind::unavailable, "{} was not found (looked for {})", what, fmt::join(absent, ", "));
}

Library Library::open_part(std::string_view what, const std::string& file) {
  // The last asks the loader, which an installed command tells where its library folder is.
  const std::array<std::string, 3> folders = {own_folder(), own_folder() + "/../lib", ""};
  return open(what, candidates({&file, 1}, folders));
}

void* Library::find_address(const char* name) const {
  return dlsym(handle_, name);
}

void* Library::get_address(const char* name) const {
  void* address = find_address(name);
  if (address == nullptr) {
    fail(ErrorKind::unavailable, "{} ({}) lacks {}; it may be too old", what_, path(), name);
  }
  return address;
}

std::string Library::path() const {
  link_map* map = nullptr;
  ensure(dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&map)) == 0,
         "a loaded library has a link map");
  return map->l_name;
}

std::string Library::identity() const {
  return file_identity(path());
}

std::string file_identity(const std::string& path) {
  const InputFile file(path);
  if (std::optional<std::string> id = build_id(file)) {
    return *std::move(id);
  }
  return fmt::format("{}-{}", file.size(), hash_of_samples(file));
}

std::string own_folder() {
  Dl_info info = {};
  link_map* map = nullptr;
  dladdr1(reinterpret_cast<void*>(&own_folder), &info, reinterpret_cast<void**>(&map),
          RTLD_DL_LINKMAP);
  // The loader gives the main program no name.
  const bool in_library = map != nullptr && *map->l_name != '\0';
  std::error_code ignored;
  return std::filesystem::canonical(in_library ? map->l_name : "/proc/self/exe", ignored)
      .parent_path();
}

}  // namespace kiln
