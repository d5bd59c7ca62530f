#include "tools/service/worker_process.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <filesystem>
#include <system_error>
#include <vector>

#include "base/environment.hpp"
#include "base/files.hpp"
#include "tools/service/jobs.hpp"
#include "tools/service/refusal.hpp"

namespace kiln::service {
namespace {

constexpr std::size_t kMaxWorkerLog = 65536;

[[noreturn]] void refuse_to_start(int error) {
  refuse(kUnavailable, "can't start a worker: {}", std::generic_category().message(error));
}

/// A worker's TMPDIR, which it can't remove by itself if it is killed.
class WorkerFolder {
 public:
  WorkerFolder() : path_(environment("TMPDIR").value_or("/tmp") + "/kiln-worker-XXXXXX") {
    // Most compilers need no files, so a full disk must not stop them.
    if (mkdtemp(path_.data()) == nullptr) {
      path_.clear();
    }
  }
  WorkerFolder(const WorkerFolder&) = delete;
  WorkerFolder& operator=(const WorkerFolder&) = delete;
  ~WorkerFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

std::vector<std::string> worker_environment(const WorkerFolder& folder, bool uses_remote_cache) {
  std::vector<std::string> variables;
  for (char** next = environ; *next != nullptr; ++next) {
    const std::string_view variable = *next;
    const bool is_withheld = variable.starts_with("KILN_SERVER") ||
                             (variable.starts_with("TMPDIR=") && !folder.path().empty()) ||
                             (variable.starts_with("KILN_REMOTE_CACHE") && !uses_remote_cache);
    if (!is_withheld) {
      variables.emplace_back(variable);
    }
  }
  if (!folder.path().empty()) {
    variables.push_back("TMPDIR=" + folder.path());
  }
  return variables;
}

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  for (std::string& word : words) {
    pointers.push_back(word.data());
  }
  pointers.push_back(nullptr);
  return pointers;
}

/// It leads a process group, which spares it a Ctrl-C and lets its children be killed with it.
pid_t spawn_worker(const Settings& settings, std::vector<std::string> variables, int job, int log,
                   int outcome) {
  std::vector<std::string> words = {"kiln", "serve", "--worker", "--compile-memory",
                                    std::to_string(settings.compile_memory)};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, job, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, log, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, log, STDERR_FILENO);
  posix_spawn_file_actions_adddup2(&actions, outcome, kOutcomeDescriptor);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);
  pid_t worker = 0;
  // This very build, even if an upgrade has replaced its file.
  const int error = posix_spawn(&worker, "/proc/self/exe", &actions, &attributes,
                                pointers_to(words).data(), pointers_to(variables).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    refuse_to_start(error);
  }
  return worker;
}

/// False if the pipe is still open after `limit`.
bool read_until_closed(const Descriptor& pipe, std::chrono::seconds limit, std::string& bytes) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point deadline = Clock::now() + limit;
  std::array<char, 65536> chunk = {};
  for (;;) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    pollfd watched = {pipe.number(), POLLIN, 0};
    if (left.count() <= 0) {
      return false;
    }
    if (poll(&watched, 1, static_cast<int>(left.count())) <= 0) {
      continue;
    }
    const ssize_t count = read(pipe.number(), chunk.data(), chunk.size());
    if (count <= 0) {
      return true;
    }
    bytes.append(chunk.data(), count);
  }
}

/// The signal that ended it, or 0.
int reap(pid_t worker) {
  // Until it has been waited for, its number can't have become another group's.
  kill(-worker, SIGKILL);
  int status = 0;
  while (waitpid(worker, &status, 0) < 0 && errno == EINTR) {
  }
  return WIFSIGNALED(status) ? WTERMSIG(status) : 0;
}

}  // namespace

WorkerEnd run_worker(std::string_view job, const Settings& settings, bool uses_remote_cache) {
  const WorkerFolder folder;
  const Descriptor input(memfd_create("job", MFD_CLOEXEC));
  const Descriptor log(memfd_create("log", MFD_CLOEXEC));
  std::array<int, 2> ends = {};
  if (log.number() < 0 || pwrite(input.number(), job.data(), job.size(), 0) != std::ssize(job) ||
      pipe2(ends.data(), O_CLOEXEC) != 0) {
    refuse_to_start(errno);
  }
  const Descriptor reading(ends[0]);
  Descriptor writing(ends[1]);
  const pid_t worker = spawn_worker(settings, worker_environment(folder, uses_remote_cache),
                                    input.number(), log.number(), writing.number());
  writing.close();

  WorkerEnd end;
  try {
    end.timed_out = !read_until_closed(reading, settings.compile_time, end.outcome);
  } catch (...) {
    reap(worker);
    throw;
  }
  end.signal = reap(worker);
  end.log.resize(kMaxWorkerLog);
  end.log.resize(std::max<ssize_t>(pread(log.number(), end.log.data(), end.log.size(), 0), 0));
  return end;
}

}  // namespace kiln::service
