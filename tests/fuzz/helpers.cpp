#include "tests/fuzz/helpers.hpp"

#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/error.hpp"
#include "base/files.hpp"
#include "jit/bundle/contents_reader.hpp"

namespace kiln::fuzz {

std::string source_file(std::string_view path) {
  constexpr std::size_t kLargest = std::size_t{16} << 20;
  return read_file(std::filesystem::path(KILN_SOURCE_ROOT) / path, kLargest);
}

std::vector<std::string> source_files(std::string_view folder, std::string_view extension) {
  const std::filesystem::directory_iterator entries(std::filesystem::path(KILN_SOURCE_ROOT) /
                                                    folder);
  std::vector<std::string> contents;
  for (const std::filesystem::path& path : std::set<std::filesystem::path>(entries, {})) {
    if (path.extension() == extension) {
      contents.push_back(source_file(path.string()));
    }
  }
  return contents;
}

std::string file_holding(std::string_view contents) {
  static const Descriptor file(memfd_create("input", MFD_CLOEXEC));
  ensure(fchmod(file.number(), S_IRUSR | S_IWUSR) == 0 && ftruncate(file.number(), 0) == 0 &&
             pwrite(file.number(), contents.data(), contents.size(), 0) == std::ssize(contents),
         "an input can't be written");
  return fmt::format("/proc/self/fd/{}", file.number());
}

runtime::Binary fixture_kernel(std::string_view target) {
  const bundle::ContentsReader reader(source_file("tests/fixtures/bundles/version1_kernels.kpack"),
                                      "the fixture");
  const std::vector<bundle::TargetPart>& parts = reader.index().kernels.at(0).targets;
  const auto found = std::ranges::find(parts, target, &bundle::TargetPart::target);
  ensure(found != parts.end(), "the fixture lacks a target");
  return reader.binary(reader.image(*found).binary);
}

std::string_view take_until(std::string_view& rest, std::string_view separator) {
  const std::string_view taken = rest.substr(0, rest.find(separator));
  rest.remove_prefix(std::min(taken.size() + separator.size(), rest.size()));
  return taken;
}

}  // namespace kiln::fuzz
