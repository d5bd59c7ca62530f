#include <algorithm>
#include <chrono>
#include <map>
#include <mutex>
#include <optional>

#include "base/error.hpp"
#include "base/immortal.hpp"
#include "jit/profile/ceiling.hpp"
#include "jit/profile/nvtx.hpp"
#include "jit/profile/watch.hpp"
#include "kiln/profile.hpp"
#include "runtime/cuda/backend.hpp"

namespace kiln {
namespace profiling {

using Clock = std::chrono::steady_clock;

constexpr std::size_t kMostLaunchesKept = 100'000;

/// A launch whose time is not yet known.
struct PendingLaunch {
  ProfiledLaunch described;
  std::optional<DType> multiplies;
  runtime::Device* device = nullptr;
  const runtime::Stream* stream = nullptr;  ///< Only compared.
  Clock::time_point made;
  std::shared_ptr<runtime::Event> start;
  std::shared_ptr<runtime::Event> end;
};

struct Session {
  Clock::time_point start = Clock::now();
  std::vector<PendingLaunch> pending;
  Profile profile;
  std::optional<CompileListener> listener;
};

constinit std::atomic<int> watchers = 0;

namespace {

[[maybe_unused]] const bool watched_by_tool = nvtx_is_wanted() && ++watchers > 0;

double seconds_between(Clock::time_point start, Clock::time_point end) {
  return std::chrono::duration<double>(end - start).count();
}

struct RunningSessions {
  std::mutex mutex;  ///< Also guards the launches of each.
  std::vector<Session*> all;
  std::atomic<std::int64_t> calls = 0;
};

RunningSessions& running_sessions() {
  static const Immortal<RunningSessions> running;
  return *running;
}

void end_session(Session& session) {
  session.listener.reset();
  const std::scoped_lock lock(running_sessions().mutex);
  watchers -= static_cast<int>(std::erase(running_sessions().all, &session));
}

bool has_room(const Session* session) {
  return session->pending.size() < kMostLaunchesKept;
}

// The events of a captured launch would belong to the graph, and could never be read.
bool is_worth_timing(runtime::Stream& stream) {
  RunningSessions& running = running_sessions();
  std::unique_lock lock(running.mutex);
  const bool is_wanted = std::ranges::any_of(running.all, has_room);
  lock.unlock();
  return is_wanted && !runtime::is_capturing_graph(stream);
}

struct KernelRange {
  explicit KernelRange(const std::string& name) { push_nvtx_range(name); }
  KernelRange(const KernelRange&) = delete;
  KernelRange& operator=(const KernelRange&) = delete;
  ~KernelRange() { pop_nvtx_range(); }
};

std::int64_t volume_of(const std::array<std::uint32_t, 3>& extents) {
  return std::int64_t{extents[0]} * extents[1] * extents[2];
}

void launch_and_note(const WatchedCall::Launch& launch, PendingLaunch pending) {
  runtime::Stream& stream = launch.stream;
  if (is_measuring_ceiling()) {
    return stream.launch(launch.kernel, launch.shape, launch.arguments);
  }
  ProfiledLaunch& described = pending.described;
  const runtime::KernelResources& resources = launch.kernel.resources;
  described.kernel = described.kernel.empty() ? resources.name : described.kernel;
  described.device = stream.device().name();
  described.blocks = volume_of(launch.shape.blocks);
  described.threads = volume_of(launch.shape.threads);
  described.registers = resources.registers;
  described.shared_bytes =
      resources.shared_bytes + static_cast<int>(launch.shape.dynamic_shared_bytes);
  pending.device = &stream.device();
  pending.stream = &stream;

  const bool is_timed = is_worth_timing(stream);
  // Otherwise a kernel's start could fall within the time of the one before.
  runtime::LaunchShape shape = launch.shape;
  shape.starts_early &= !is_timed;
  {
    const KernelRange range(described.computes);
    pending.made = Clock::now();
    pending.start = is_timed ? stream.record() : nullptr;
    stream.launch(launch.kernel, shape, launch.arguments);
    pending.end = is_timed ? stream.record() : nullptr;
  }
  const std::scoped_lock lock(running_sessions().mutex);
  for (Session* session : running_sessions().all) {
    if (is_timed && has_room(session)) {
      session->pending.push_back(pending);
    } else {
      ++session->profile.omitted;
    }
  }
}

std::string name_of(const plan::Work::Traffic& traffic, const plan::Plan& plan) {
  if (traffic.source == plan::Parameter::Source::argument) {
    return plan.arguments[traffic.number].name;
  }
  const bool is_result = traffic.source == plan::Parameter::Source::result;
  return fmt::format("{} {}", is_result ? "result" : "temporary", traffic.number);
}

// Watching must not make a call fail, as it would if a count overflowed.
std::int64_t count_of(const Formula& formula, std::span<const std::int64_t> symbols) {
  try {
    return std::max<std::int64_t>(formula.evaluate(symbols), 0);
  } catch (const Error&) {
    return 0;
  }
}

Profile finish_session(Session& session) {
  Profile profile = std::move(session.profile);
  // A device's clock is tied to the host's at its first launch.
  std::map<const runtime::Device*, const PendingLaunch*> firsts;
  std::map<const runtime::Stream*, int> streams;
  for (PendingLaunch& pending : session.pending) {
    pending.start->synchronize();
    pending.end->synchronize();
    const PendingLaunch& first = *firsts.try_emplace(pending.device, &pending).first->second;
    ProfiledLaunch& launch = profile.launches.emplace_back(std::move(pending.described));
    launch.stream = streams.try_emplace(pending.stream, streams.size()).first->second;
    launch.seconds = pending.end->seconds_since(*pending.start);
    launch.start = std::max(0.0, seconds_between(session.start, first.made) +
                                     pending.start->seconds_since(*first.start));
  }
  // Only now, when all the recorded work has ended, may anything else be timed.
  std::map<std::pair<runtime::Device*, std::optional<DType>>, Ceiling> ceilings;
  for (std::size_t i = 0; i < profile.launches.size(); ++i) {
    const PendingLaunch& pending = session.pending[i];
    const auto [entry, is_new] = ceilings.try_emplace({pending.device, pending.multiplies});
    if (is_new) {
      entry->second = ceiling_of(*pending.device, pending.multiplies);
    }
    profile.launches[i].ceiling = entry->second;
  }
  return profile;
}

}  // namespace

WatchedCall::WatchedCall(const std::string& function)
    : function_(function), number_(running_sessions().calls++) {
  push_nvtx_range(function);
}

WatchedCall::~WatchedCall() {
  pop_nvtx_range();
}

void WatchedCall::launch(const Launch& launch, const plan::Plan& plan, const plan::Work& work,
                         std::span<const std::int64_t> symbols) const {
  ProfiledLaunch described = {.function = function_,
                              .computes = work.computes,
                              .schedule = work.schedule,
                              .call = number_,
                              .operations = count_of(work.operations, symbols)};
  for (const plan::Work::Traffic& traffic : work.traffic) {
    (traffic.written ? described.writes : described.reads).push_back(name_of(traffic, plan));
    described.bytes += count_of(traffic.bytes, symbols);
  }
  launch_and_note(launch, {std::move(described), work.multiplies});
}

void WatchedCall::launch(const Launch& launch, std::span<const Operand> operands) const {
  ProfiledLaunch described = {
      .function = function_, .kernel = function_, .computes = "a custom kernel", .call = number_};
  for (const Operand& operand : operands) {
    (operand.written ? described.writes : described.reads).push_back(operand.name);
    described.bytes += operand.bytes;
  }
  launch_and_note(launch, {std::move(described)});
}

}  // namespace profiling

Profiler::Profiler() : session_(std::make_unique<profiling::Session>()) {
  session_->listener.emplace([&session = *session_](const CompileEvent& event) {
    if (!profiling::is_measuring_ceiling()) {
      const double now = profiling::seconds_between(session.start, profiling::Clock::now());
      session.profile.compilations.push_back({event, std::max(now - event.seconds, 0.0)});
    }
  });
  const std::scoped_lock lock(profiling::running_sessions().mutex);
  profiling::running_sessions().all.push_back(session_.get());
  ++profiling::watchers;
}

Profiler::~Profiler() {
  if (session_ != nullptr) {
    profiling::end_session(*session_);
  }
}

Profile Profiler::stop() {
  if (session_ == nullptr) {
    fail(ErrorKind::argument, "the profiler has been stopped already");
  }
  const std::unique_ptr<profiling::Session> session = std::move(session_);
  profiling::end_session(*session);
  return profiling::finish_session(*session);
}

}  // namespace kiln
