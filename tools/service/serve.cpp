// The life of the service: its start, and its draining at a signal.
#include <pthread.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <future>
#include <system_error>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/log.hpp"
#include "base/options.hpp"
#include "base/url.hpp"
#include "jit/remote/client.hpp"
#include "tools/command/inputs.hpp"
#include "tools/command/subcommands.hpp"
#include "tools/service/jobs.hpp"
#include "tools/service/service.hpp"

namespace kiln::service {
namespace {

std::string token_of(const Settings& settings) {
  if (!settings.token_file.empty()) {
    std::string token = read_file(settings.token_file, 4096);
    token.erase(token.find_last_not_of(" \t\r\n") + 1);
    if (token.empty()) {
      fail(ErrorKind::argument, "{}: the token is empty", settings.token_file);
    }
    set_options({.server_token = token});
  }
  std::string token = *options().server_token;
  if (token.empty() && !is_loopback(settings.host)) {
    fail(ErrorKind::argument,
         "--host {}: anything but loopback needs a token; give --token-file or KILN_SERVER_TOKEN",
         settings.host);
  }
  return token;
}

/// Before any thread starts, so that none of them takes these.
sigset_t block_stop_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

void announce_address(const std::string& url, const Device& device, bool as_json) {
  const std::string line = as_json
                               ? command::Json{{"url", url}, {"device", device.name()}}.dump()
                               : fmt::format("serving on {} with device {}", url, device.name());
  static_cast<void>(std::puts(line.c_str()));
  static_cast<void>(std::fflush(stdout));
}

bool has_ended(const std::future<void>& serving) {
  return serving.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

/// False if `limit` passes, or a signal comes, first.
bool wait_for_end(const std::future<void>& serving, const sigset_t& signals,
                  std::chrono::steady_clock::duration limit, std::chrono::milliseconds step) {
  const auto start = std::chrono::steady_clock::now();
  const timespec pause = {.tv_nsec = std::chrono::nanoseconds(step).count()};
  while (!has_ended(serving)) {
    if (sigtimedwait(&signals, nullptr, &pause) > 0 ||
        std::chrono::steady_clock::now() - start > limit) {
      return false;
    }
  }
  return true;
}

}  // namespace
}  // namespace kiln::service

namespace kiln::command {

Report serve(const Options& options) {
  const service::Settings& settings = options.service;
  if (settings.is_worker) {
    service::work(settings.compile_memory);
  }
  const sigset_t signals = service::block_stop_signals();
  // If it were ignored, as a parent may have left it, no worker's end could be told.
  static_cast<void>(std::signal(SIGCHLD, SIG_DFL));
  check_option_variables();
  std::string token = service::token_of(settings);
  set_options({.server = ""});

  const std::unique_ptr<http::Listener> listener =
      http::part().listen(settings.host, settings.port);
  if (listener == nullptr) {
    fail(ErrorKind::io, "can't listen on {}: {}",
         Url{.host = settings.host, .port = settings.port}.address(),
         errno != 0 ? std::generic_category().message(errno) : "there is no such host");
  }
  const Device device = chosen_device(options);
  service::Service service(settings, std::move(token), device);
  detail::delegate_compiles([&](const std::string& request) {
    return service.workers().run(service::kernels_job(request, true));
  });
  service::announce_address(
      "http://" + Url{.host = settings.host, .port = listener->port()}.address(), device,
      options.json);

  using namespace std::chrono_literals;
  std::future<void> serving = std::async(std::launch::async, [&] { listener->serve(service); });
  service::wait_for_end(serving, signals, std::chrono::steady_clock::duration::max(), 900ms);
  listener->drain();
  if (!service::wait_for_end(serving, signals, settings.drain_time, 5ms)) {
    logging::warn("stopping with requests still in progress");
    _exit(1);
  }
  serving.get();
  return {.json = Json(Json::value_t::discarded)};
}

}  // namespace kiln::command
