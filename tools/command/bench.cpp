#include <fmt/core.h>

#include <algorithm>

#include "base/arithmetic.hpp"
#include "base/dtype.hpp"
#include "jit/access.hpp"
#include "runtime/access.hpp"
#include "tools/command/inputs.hpp"
#include "tools/command/program.hpp"
#include "tools/command/subcommands.hpp"

namespace kiln::command {
namespace {

/// Twice the largest last-level cache among the supported cards.
constexpr std::int64_t kRotationBytes = std::int64_t{512} << 20;
constexpr std::int64_t kMostCopies = 1024;
constexpr double kBatchSeconds = 0.02;
constexpr double kTotalSeconds = 1;
constexpr std::size_t kFewestBatches = 3;
constexpr std::size_t kMostBatches = 25;

struct Operands {
  std::vector<Argument> arguments;
  std::vector<Tensor> results;

  /// Of every tensor, counted once.
  std::int64_t bytes() const {
    std::int64_t total = 0;
    for (const Argument& argument : arguments) {
      const Tensor* tensor = detail::JitAccess::tensor(argument);
      total += tensor != nullptr ? storage_bytes(tensor->dtype(), tensor->size()) : 0;
    }
    for (const Tensor& result : results) {
      total += storage_bytes(result.dtype(), result.size());
    }
    return total;
  }

  Operands copy() const {
    Operands other = *this;
    for (Argument& argument : other.arguments) {
      if (const Tensor* tensor = detail::JitAccess::tensor(argument)) {
        argument = tensor->to(tensor->device());
      }
    }
    for (Tensor& result : other.results) {
      result = Tensor::empty(result.shape(), result.dtype(), result.device());
    }
    return other;
  }
};

/// Calls a plan on each copy of its operands in turn.
class Rotation {
 public:
  Rotation(Plan plan, Stream stream, Operands operands)
      : plan_(std::move(plan)), stream_(std::move(stream)), copies_({std::move(operands)}) {}

  void grow_to(std::int64_t copies) {
    while (std::ssize(copies_) < copies) {
      copies_.push_back(copies_.front().copy());
    }
  }

  double seconds_per_call(std::int64_t calls) {
    const Event start = stream_.record();
    for (std::int64_t call = 0; call < calls; ++call) {
      const Operands& operands = copies_[next_++ % copies_.size()];
      plan_.run(stream_, operands.arguments, operands.results);
    }
    const Event end = stream_.record();
    stream_.synchronize();
    return end.seconds_since(start) / static_cast<double>(calls);
  }

 private:
  Plan plan_;
  Stream stream_;
  std::vector<Operands> copies_;
  std::size_t next_ = 0;
};

std::int64_t calls_within(double seconds, double seconds_per_call) {
  constexpr double kShortestCall = 1e-7;
  return 1 + static_cast<std::int64_t>(seconds / std::max(seconds_per_call, kShortestCall));
}

/// Enough to pass the cache, unless that would take too long or too much of the device's memory.
std::int64_t copies_wanted(std::int64_t bytes, double seconds_per_call, const Device& device) {
  const auto room = static_cast<std::int64_t>(runtime::Access::of(device).memory_bytes() / 4);
  const std::int64_t wanted =
      std::min({ceil_div(kRotationBytes, bytes), floor_div(room, bytes),
                calls_within(kTotalSeconds, seconds_per_call), kMostCopies});
  return std::max<std::int64_t>(wanted, 1);
}

/// The time of a call in each batch, ascending.
std::vector<double> time_batches(Rotation& rotation, std::int64_t calls) {
  std::vector<double> times;
  double spent = 0;
  while (times.size() < kFewestBatches || (times.size() < kMostBatches && spent < kTotalSeconds)) {
    times.push_back(rotation.seconds_per_call(calls));
    spent += times.back() * static_cast<double>(calls);
  }
  std::ranges::sort(times);
  return times;
}

std::string duration_text(double seconds) {
  return seconds < 1e-3 ? fmt::format("{:.2f} us", seconds * 1e6)
                        : fmt::format("{:.3f} ms", seconds * 1e3);
}

}  // namespace

Report bench(const Options& options) {
  const Device device = chosen_device(options);
  const auto [program, function] = read_callable(options, device);
  const ir::Graph& graph = program.graph;
  Options drawing = options;
  drawing.random = true;
  Operands operands = {.arguments = gather_arguments(graph, drawing, device)};
  operands.results = function.call(operands.arguments);
  device.synchronize();
  const Statistics first_call = statistics();

  const std::int64_t bytes = operands.bytes();
  Rotation rotation(function.prepare(operands.arguments), device.default_stream(), operands);
  const std::int64_t copies = copies_wanted(bytes, rotation.seconds_per_call(1), device);
  rotation.grow_to(copies);
  // One untimed turn touches every page and raises the clocks.
  const std::int64_t calls = calls_within(kBatchSeconds, rotation.seconds_per_call(copies));
  const std::vector<double> times = time_batches(rotation, calls);

  const double median = times[times.size() / 2];
  const double bandwidth = median > 0 ? static_cast<double>(bytes) / median : 0;
  const std::int64_t timed_calls = calls * std::ssize(times);
  return {.text = fmt::format(
              "{} on {} ({}): {} kernel{}\n"
              "time       {} a call, the median of {} batches ({} to {})\n"
              "bandwidth  {:.1f} GB/s, counting {} bytes of arguments and results a call\n"
              "rotation   {} cop{} of the data, {:.1f} MB in all\n",
              graph.name, device.name(), device.description(), first_call.launches,
              first_call.launches == 1 ? "" : "s", duration_text(median), times.size(),
              duration_text(times.front()), duration_text(times.back()), bandwidth / 1e9, bytes,
              copies, copies == 1 ? "y" : "ies", static_cast<double>(copies * bytes) / 1e6),
          .json = {{"function", graph.name},
                   {"device", device.name()},
                   {"description", device.description()},
                   {"kernels", first_call.launches},
                   {"compiled", first_call.compiled},
                   {"cache_hits", first_call.cache_hits},
                   {"seconds", median},
                   {"min_seconds", times.front()},
                   {"max_seconds", times.back()},
                   {"calls", timed_calls},
                   {"bytes", bytes},
                   {"bytes_per_second", bandwidth},
                   {"copies", copies}}};
}

}  // namespace kiln::command
