#include "runtime/hsa/rocm.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <sstream>
#include <vector>

#include "base/environment.hpp"
#include "base/error.hpp"

namespace kiln::runtime {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> versioned_installations() {
  std::vector<fs::path> roots;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator("/opt", ignored)) {
    if (entry.path().filename().string().starts_with("rocm-")) {
      roots.push_back(entry.path());
    }
  }
  std::ranges::sort(roots, [](const fs::path& a, const fs::path& b) {
    return strverscmp(a.c_str(), b.c_str()) > 0;
  });
  return roots;
}

std::vector<fs::path> library_folders() {
  std::vector<fs::path> folders;
  if (const fs::path root = environment("ROCM_PATH").value_or(""); !root.empty()) {
    folders = {root / "lib", root / "lib64"};
  }
  std::istringstream search_path(environment("LD_LIBRARY_PATH").value_or(""));
  for (std::string folder; std::getline(search_path, folder, ':');) {
    if (!folder.empty()) {
      folders.emplace_back(folder);
    }
  }
  folders.emplace_back("/opt/rocm/lib");
  for (const fs::path& root : versioned_installations()) {
    folders.push_back(root / "lib");
  }
  folders.push_back(fs::path(own_folder()).parent_path() / "deps/rocm/lib");
  return folders;
}

}  // namespace

Library open_rocm_library(std::string_view what, std::span<const std::string> names) {
  std::vector<std::string> candidates;
  // Two HSA runtimes, or two compilers, can't share a process, and its host may have brought one.
  for (const std::string& name : names) {
    if (dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD) != nullptr) {
      candidates.push_back(name);
    }
  }
  for (const fs::path& folder : library_folders()) {
    for (const std::string& name : names) {
      // Links are followed, because a library looks for its companions beside the path it is given.
      std::error_code absent;
      const std::string file = fs::canonical(folder / name, absent);
      if (!absent && std::ranges::find(candidates, file) == candidates.end()) {
        candidates.push_back(file);
      }
    }
  }
  // The distribution's copy comes last, as it is often much older than an installed ROCm.
  candidates.insert(candidates.end(), names.begin(), names.end());
  try {
    return Library::open(what, candidates);
  } catch (const Error& error) {
    fail(error.kind(), "{}; install ROCm 6 or later, or set ROCM_PATH to where it is",
         error.what());
  }
}

}  // namespace kiln::runtime
