// Catching the errors and warnings of the code under test.
#pragma once

#include <doctest/doctest.h>
#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <string>

#include "base/files.hpp"
#include "kiln/error.hpp"
#include "tests/support/environment.hpp"

namespace kiln::test {

inline std::string contents_of(const std::string& path) {
  return read_file(path, std::size_t{1} << 30);
}

/// What `action` writes to `file`, which is stdout or stderr.
template <class Action>
std::string written_to(std::FILE* file, const Action& action) {
  const TemporaryFolder folder;
  const std::string path = folder / "written";
  struct Restore {
    int number;
    Descriptor original{dup(number)};
    ~Restore() { dup2(original.number(), number); }
  } const restore = {fileno(file)};
  std::fflush(file);
  dup2(Descriptor(creat(path.c_str(), 0600)).number(), restore.number);
  action();
  std::fflush(file);
  return contents_of(path);
}

template <class Action>
std::string standard_error_of(const Action& action) {
  return written_to(stderr, action);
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
