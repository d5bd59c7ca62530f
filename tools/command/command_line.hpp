#pragma once

#include <stdexcept>
#include <string>

#include "tools/command/options.hpp"

namespace kiln::command {

/// The command line is malformed, whatever the files that it names may hold.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Request {
  std::string subcommand;  ///< Empty if only `answer` is wanted.
  Options options;
  std::string answer;  ///< To --help or --version.
};

Request parse_command_line(int argc, const char* const* argv);

}  // namespace kiln::command
