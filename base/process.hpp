// Running other programs, never through a shell.
#pragma once

#include <optional>
#include <span>
#include <string>

namespace kiln {

/// The executable file that `name` means: itself if it has a slash, else the first on PATH.
std::optional<std::string> find_program(const std::string& name);

struct ProcessResult {
  /// False if it is known to have failed, which a host that ignores SIGCHLD is never told.
  bool succeeded = false;
  std::string output;  ///< Standard output and standard error together.
};

/// Runs the program at path `command[0]` to its end, with nothing on its standard input. Throws
/// ErrorKind::unavailable if it can't be started.
ProcessResult run_process(std::span<const std::string> command);

}  // namespace kiln
