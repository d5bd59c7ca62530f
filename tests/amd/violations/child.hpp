#pragma once

#include <doctest/doctest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <exception>
#include <functional>
#include <string>

namespace kiln::test {

struct Ending {
  bool succeeded = false;
  std::string errors;
};

/// Runs `action` in a forked process. This one must never start the double, whose threads would
/// not be in the child.
inline Ending in_child(const std::function<void()>& action) {
  std::array<int, 2> ends = {};
  REQUIRE(pipe(ends.data()) == 0);
  std::fflush(nullptr);
  const pid_t child = fork();
  REQUIRE(child >= 0);
  if (child == 0) {
    dup2(ends[1], STDERR_FILENO);
    alarm(120);
    try {
      action();
    } catch (const std::exception& error) {
      std::fputs(error.what(), stderr);
      _exit(1);
    }
    _exit(0);
  }
  close(ends[1]);
  Ending ending;
  for (char letter = 0; read(ends[0], &letter, 1) == 1;) {
    ending.errors += letter;
  }
  close(ends[0]);
  int status = 0;
  ending.succeeded = waitpid(child, &status, 0) == child && status == 0;
  return ending;
}

}  // namespace kiln::test
