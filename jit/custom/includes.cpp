#include "jit/custom/includes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <mutex>
#include <set>

#include "base/files.hpp"
#include "base/immortal.hpp"
#include "cache/key.hpp"
#include "embedded/custom.hpp"
#include "jit/custom/tokens.hpp"

namespace kiln::custom {
namespace {

using Path = std::filesystem::path;

bool is_listed(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

struct ToolkitHeader {
  cache::Key contents;
  std::vector<Path> includes;
};

class ToolkitHeaders {
 public:
  std::string digest(std::vector<Path> pending, std::span<const Path> folders) {
    const std::scoped_lock lock(mutex_);
    std::set<Path> seen;
    std::vector<std::string_view> parts;
    while (!pending.empty()) {
      const Path path = std::move(pending.back());
      pending.pop_back();
      if (seen.insert(path).second) {
        const ToolkitHeader& header = read(path, folders);
        parts.push_back(header.contents.bytes());
        pending.insert(pending.end(), header.includes.begin(), header.includes.end());
      }
    }
    return cache::Key::of(parts).hex();
  }

 private:
  const ToolkitHeader& read(const Path& path, std::span<const Path> folders) {
    if (const auto known = headers_.find(path); known != headers_.end()) {
      return known->second;
    }
    const std::string text = read_file(path, kMaxSourceBytes);
    ToolkitHeader header = {cache::Key::of(std::array<std::string_view, 1>{text}), {}};
    std::vector<Path> near_first = {path.parent_path()};
    near_first.insert(near_first.end(), folders.begin(), folders.end());
    for (const std::string_view operand : find_includes(text)) {
      const std::optional<Path> found =
          find_header(header_name(operand).value_or(""),
                      operand.starts_with('"') ? std::span<const Path>(near_first) : folders);
      if (found) {
        header.includes.push_back(found->lexically_normal());
      }
    }
    return headers_.emplace(path, std::move(header)).first->second;
  }

  std::mutex mutex_;
  std::map<Path, ToolkitHeader> headers_;
};

}  // namespace

std::vector<std::string_view> find_includes(std::string_view source) {
  std::vector<std::string_view> operands;
  const std::vector<Token> tokens = tokenize(source);
  for (std::size_t place = 2; place < tokens.size(); ++place) {
    if (tokens[place].in_directive &&
        ((tokens[place - 2] == "#" && tokens[place - 1] == "include") ||
         (tokens[place - 2] == "__has_include" && tokens[place - 1] == "("))) {
      operands.push_back(tokens[place].text);
    }
  }
  return operands;
}

std::optional<std::string_view> header_name(std::string_view operand) {
  const bool enclosed = (operand.starts_with('"') && operand.ends_with('"')) ||
                        (operand.starts_with('<') && operand.ends_with('>'));
  if (operand.size() < 3 || !enclosed) {
    return std::nullopt;
  }
  return operand.substr(1, operand.size() - 2);
}

std::optional<Path> find_header(std::string_view name, std::span<const Path> folders) {
  std::error_code ignored;
  if (name.starts_with('/') && std::filesystem::is_regular_file(name, ignored)) {
    return name;
  }
  for (const Path& folder : folders) {
    if (std::filesystem::is_regular_file(folder / name, ignored)) {
      return folder / name;
    }
  }
  return std::nullopt;
}

std::optional<std::string> supplied_header(std::string_view name) {
  if (name == "kiln/containers.cuh") {
    return std::string(embedded::custom_containers);
  }
  if (is_listed(name, {"cstdint", "stdint.h", "cstddef", "stddef.h", "climits", "limits.h",
                       "cfloat", "float.h", "cmath", "math.h", "cstdio", "stdio.h", "cstdlib",
                       "stdlib.h", "cstring", "string.h", "cassert", "assert.h"})) {
    return std::string(embedded::custom_c_library);
  }
  // What these declare for kernels is built in.
  if (is_listed(name, {"cuda.h", "cuda_runtime.h", "cuda_runtime_api.h",
                       "device_launch_parameters.h", "hip/hip_runtime.h"})) {
    return "";
  }
  if (is_listed(name, {"cuda_fp16.h", "hip/hip_fp16.h", "cuda_bf16.h"})) {
    return fmt::format("#ifdef __CUDACC_RTC__\n#include <{}>\n#endif\n{}",
                       name == "cuda_bf16.h" ? name : "cuda_fp16.h",
                       embedded::custom_vendor_floats);
  }
  if (name == "cooperative_groups.h") {
    return fmt::format(
        "#ifdef __CUDACC_RTC__\n#include <{}>\n#elif defined(KILN_EMULATOR)\n{}#endif\n", name,
        embedded::custom_thread_block);
  }
  if (is_listed(name, {"type_traits", "limits", "utility", "array", "tuple"})) {
    return fmt::format(
        "#if defined(__CUDACC_RTC__)\n#include <cuda/std/{0}>\n"
        "namespace std {{ using namespace ::cuda::std; }}\n"
        "#elif defined(KILN_EMULATOR)\n#include <{0}>\n#endif\n",
        name);
  }
  return std::nullopt;
}

std::string toolkit_digest(std::span<const std::string> names,
                           std::span<const std::string> folders) {
  static const Immortal<ToolkitHeaders> headers;
  const std::vector<Path> paths(folders.begin(), folders.end());
  std::vector<Path> roots;
  for (const std::string& name : names) {
    if (const std::optional<Path> found = find_header(name, paths)) {
      roots.push_back(found->lexically_normal());
    }
  }
  return headers->digest(std::move(roots), paths);
}

}  // namespace kiln::custom
