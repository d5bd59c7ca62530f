#include <cerrno>
#include <csignal>
#include <cstdio>
#include <map>
#include <new>
#include <system_error>

#include "base/error.hpp"
#include "tools/command/command_line.hpp"
#include "tools/command/subcommands.hpp"

namespace kiln::command {
namespace {

constexpr int kFailure = 1;
constexpr int kMalformed = 2;

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    fail(ErrorKind::io, "can't write to standard output: {}",
         std::generic_category().message(errno));
  }
}

/// Allocates and throws nothing; if standard error is gone too, the exit status must do.
void complain(const char* message) {
  static_cast<void>(std::fputs(message, stderr));
  static_cast<void>(std::fputc('\n', stderr));
}

int answer(const Request& request) {
  if (request.subcommand.empty()) {
    print(request.answer);
    return 0;
  }
  const std::map<std::string, Report (*)(const Options&)> subcommands = {
      {"run", run},     {"emit", emit},      {"compile", compile},      {"inspect", inspect},
      {"bench", bench}, {"tune", tune},      {"devices", list_devices}, {"cache", keep_cache},
      {"serve", serve}, {"profile", profile}};
  const Report report = subcommands.at(request.subcommand)(request.options);
  if (request.options.json && !report.json.is_discarded()) {
    // File names need not be UTF-8, but JSON must.
    print(report.json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n');
  } else {
    print(report.text);
  }
  if (!report.failure.empty()) {
    complain(report.failure.c_str());
    return kFailure;
  }
  return 0;
}

}  // namespace
}  // namespace kiln::command

int main(int argc, char** argv) {
  namespace command = kiln::command;
  // A closed pipe or a limit on file size then fails the write instead of ending the process.
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
  try {
    return command::answer(command::parse_command_line(argc, argv));
  } catch (const command::UsageError& error) {
    command::complain(error.what());
    command::complain("For help, run `kiln --help` or `kiln SUBCOMMAND --help`.");
    return command::kMalformed;
  } catch (const std::bad_alloc&) {
    command::complain("the host is out of memory");
  } catch (const std::exception& error) {
    command::complain(error.what());
  }
  return command::kFailure;
}
