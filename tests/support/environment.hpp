// The process around a test. It is all inline, so a test needs no library to use it.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::test {

/// Says that a test can't run here, and why.
inline void skip(const std::string& why) {
  std::printf("skipped: %s\n", why.c_str());
}

/// Whether tools/sanitize_gpu.py runs this process under compute-sanitizer.
inline bool is_gpu_sanitized() {
  return std::getenv("KILN_TEST_GPU_SANITIZER") != nullptr;
}

/// Whether that is its racecheck, which is far slower and waits for each launch.
inline bool is_racechecked() {
  const char* tool = std::getenv("KILN_TEST_GPU_SANITIZER");
  return tool != nullptr && std::string_view(tool) == "racecheck";
}

/// A new, empty folder, removed with all that it holds.
class TemporaryFolder {
 public:
  TemporaryFolder() {
    std::string pattern = std::filesystem::temp_directory_path() / "kiln-test-XXXXXX";
    if (mkdtemp(pattern.data()) == nullptr) {
      throw std::runtime_error("can't make the folder " + pattern);
    }
    path_ = pattern;
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::filesystem::path& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ / name; }

  /// The regular files in it, at any depth.
  std::vector<std::string> files() const {
    std::vector<std::string> found;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(path_)) {
      if (entry.is_regular_file()) {
        found.push_back(entry.path());
      }
    }
    return found;
  }

 private:
  std::filesystem::path path_;
};

/// Sets an environment variable, or unsets it for null, until the end of the scope.
class ScopedVariable {
 public:
  ScopedVariable(const char* name, const char* value) : name_(name) {
    if (const char* previous = std::getenv(name)) {
      previous_ = previous;
    }
    assign(value);
  }
  ScopedVariable(const char* name, const std::string& value)
      : ScopedVariable(name, value.c_str()) {}
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable() { assign(previous_ ? previous_->c_str() : nullptr); }

 private:
  void assign(const char* value) const {
    if (value != nullptr) {
      setenv(name_.c_str(), value, 1);
    } else {
      unsetenv(name_.c_str());
    }
  }

  std::string name_;
  std::optional<std::string> previous_;
};

/// From now on this process caches kernels in a folder that is removed when it exits.
inline const std::filesystem::path& use_temporary_cache() {
  static const TemporaryFolder folder;
  static const ScopedVariable variable("KILN_CACHE_DIR", folder.path().c_str());
  return folder.path();
}

}  // namespace kiln::test
