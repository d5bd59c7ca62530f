#include "base/process.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <ranges>
#include <system_error>
#include <vector>

#include "base/environment.hpp"
#include "base/error.hpp"
#include "base/files.hpp"

namespace kiln {
namespace {

bool is_executable(const std::string& path) {
  struct stat status = {};
  return stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
         access(path.c_str(), X_OK) == 0;
}

[[noreturn]] void fail_to_start(const std::string& program, int error) {
  fail(ErrorKind::unavailable, "can't run {}: {}", program, std::generic_category().message(error));
}

pid_t spawn(std::span<const std::string> command, const Descriptor& output) {
  std::vector<std::string> words(command.begin(), command.end());
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) {
    arguments.push_back(word.data());
  }
  arguments.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output.number(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output.number(), STDERR_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  pid_t child = 0;
  const int error = posix_spawn(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    fail_to_start(command.front(), error);
  }
  return child;
}

std::string read_to_end(const Descriptor& pipe) {
  std::string text;
  std::array<char, 4096> chunk = {};
  for (;;) {
    const ssize_t count = read(pipe.number(), chunk.data(), chunk.size());
    if (count > 0) {
      text.append(chunk.data(), count);
    } else if (count == 0 || errno != EINTR) {
      return text;
    }
  }
}

}  // namespace

std::optional<std::string> find_program(const std::string& name) {
  if (name.find('/') != std::string::npos) {
    return is_executable(name) ? std::optional(name) : std::nullopt;
  }
  const std::string folders = environment("PATH").value_or("/usr/local/bin:/usr/bin:/bin");
  for (const auto folder : std::views::split(folders, ':')) {
    std::string path = fmt::format("{}/{}", std::string(folder.begin(), folder.end()), name);
    if (!folder.empty() && is_executable(path)) {
      return path;
    }
  }
  return std::nullopt;
}

ProcessResult run_process(std::span<const std::string> command) {
  std::array<int, 2> ends = {};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    fail_to_start(command.front(), errno);
  }
  const Descriptor reading(ends[0]);
  Descriptor writing(ends[1]);
  const pid_t child = spawn(command, writing);
  writing.close();

  std::string output = read_to_end(reading);
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return {.succeeded = status == 0, .output = std::move(output)};
}

}  // namespace kiln
