// Changing what surrounds the code under test, for the length of a scope.
#pragma once

#include <doctest/doctest.h>
#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/environment.hpp"
#include "base/files.hpp"
#include "kiln/error.hpp"

namespace kiln::test {

inline std::string contents_of(const std::string& path) {
  return read_file(path, std::size_t{1} << 30);
}

/// A new, empty folder that is removed with all that it holds.
class ScratchFolder {
 public:
  ScratchFolder() : path_(std::filesystem::temp_directory_path() / "kiln-test-XXXXXX") {
    REQUIRE(mkdtemp(path_.data()) != nullptr);
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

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
  std::string path_;
};

/// Sets an environment variable, or unsets it.
class VariableOverride {
 public:
  VariableOverride(const char* name, const std::optional<std::string>& value)
      : name_(name), before_(environment(name)) {
    assign(value);
  }
  VariableOverride(const VariableOverride&) = delete;
  VariableOverride& operator=(const VariableOverride&) = delete;
  ~VariableOverride() { assign(before_); }

 private:
  void assign(const std::optional<std::string>& value) const {
    value ? setenv(name_, value->c_str(), 1) : unsetenv(name_);
  }

  const char* name_;
  std::optional<std::string> before_;
};

/// What `action` writes to standard error.
template <class Action>
std::string standard_error_of(const Action& action) {
  const ScratchFolder folder;
  const std::string path = folder / "stderr";
  struct Restore {
    Descriptor original{dup(STDERR_FILENO)};
    ~Restore() { dup2(original.number(), STDERR_FILENO); }
  } const restore;
  dup2(Descriptor(creat(path.c_str(), 0600)).number(), STDERR_FILENO);
  action();
  std::fflush(stderr);
  return contents_of(path);
}

/// Checks that `action` throws an Error of `kind` whose message holds `words`.
template <class Action>
void check_fails(ErrorKind kind, const std::string& words, const Action& action) {
  INFO("expected an error with: ", words);
  try {
    action();
    FAIL_CHECK("nothing was thrown");
  } catch (const Error& error) {
    const std::string message = error.what();
    INFO("got: ", message);
    CHECK(error.kind() == kind);
    CHECK(message.find(words) != std::string::npos);
  }
}

}  // namespace kiln::test
