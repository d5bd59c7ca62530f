// Times programs with and without bounds checks, in seconds and with no PyTorch. Their data must be
// larger than the device's cache, as that of the yardstick's memory-bound cases is.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <filesystem>

#include "base/arithmetic.hpp"
#include "base/dtype.hpp"
#include "base/error.hpp"
#include "base/files.hpp"
#include "base/limits.hpp"
#include "base/parallel.hpp"
#include "jit/from_graph.hpp"
#include "kiln/kiln.hpp"

namespace {

using namespace kiln;

constexpr std::int64_t kPoolBytes = std::int64_t{2} << 30;
constexpr int kRounds = 9;
constexpr int kCallsInRound = 10;

// Bits that are an ordinary positive number in bf16, f32 and f64 alike.
Tensor random_pool(const Device& device) {
  const Expr noise = (arange(kPoolBytes / 2) * 2654435761 >> 13) & 0xFF;
  return eval({astype(noise | 0x3F00, u16)}, {.device = device}).front();
}

class Comparison {
 public:
  Comparison(const std::string& file, const Tensor& pool)
      : name_(std::filesystem::path(file).stem()),
        pool_(pool),
        program_(detail::Program::parse({read_file(file, kMaxProgramBytes), file})) {
    for (const ir::NodePtr& input : program_.graph.inputs) {
      arguments_.push_back(input->rank() == 0 ? Argument(1) : Argument(take(*input)));
    }
    for (const ir::NodePtr& output : program_.graph.outputs) {
      results_.push_back(Tensor::empty(shape_of(*output), output->dtype, pool.device()));
    }
  }

  void compile(bool is_checked) {
    plans_[is_checked ? 1 : 0] =
        detail::function_of(program_, {.checks = {.bounds = is_checked}}).prepare(arguments_);
  }

  void report() const {
    const Stream stream = pool_.device().default_stream();
    std::array<std::vector<double>, 2> seconds;
    for (int turn = 0; turn < 2 * kRounds; ++turn) {
      const Plan& plan = *plans_[turn % 2];
      plan.run(stream, arguments_,
               results_);  // It keeps the device busy while the rest are queued.
      const Event start = stream.record();
      for (int call = 0; call < kCallsInRound; ++call) {
        plan.run(stream, arguments_, results_);
      }
      const Event end = stream.record();
      stream.synchronize();
      seconds[turn % 2].push_back(end.seconds_since(start) / kCallsInRound);
    }
    std::ranges::for_each(seconds, std::ranges::sort);
    const double plain = seconds[0][kRounds / 2];
    const double checked = seconds[1][kRounds / 2];
    fmt::print("{:<18}{:10.1f}{:12.1f}{:+8.1f}%\n", name_, plain * 1e6, checked * 1e6,
               (checked / plain - 1) * 100);
  }

 private:
  Shape shape_of(const ir::Node& node) const {
    Shape shape;
    for (const ir::Index& size : node.shape) {
      if (!size.constant()) {
        fail(ErrorKind::argument, "{} has a named dimension", name_);
      }
      shape.push_back(size.offset());
    }
    return shape;
  }

  Tensor take(const ir::Node& input) {
    const Tensor tensor = Tensor::borrow(static_cast<std::byte*>(pool_.data()) + taken_,
                                         shape_of(input), input.dtype, pool_.device());
    taken_ += round_up(storage_bytes(input.dtype, tensor.size()), 4096);
    if (taken_ > kPoolBytes) {
      fail(ErrorKind::argument, "the arguments of {} take over {} bytes", name_, kPoolBytes);
    }
    return tensor;
  }

  std::string name_;
  Tensor pool_;
  std::int64_t taken_ = 0;
  detail::Program program_;
  std::vector<Argument> arguments_;
  std::vector<Tensor> results_;
  std::array<std::optional<Plan>, 2> plans_;
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 2) {
    std::fputs("usage: kiln_check_costs FILE.kiln...\nKILN_DEVICE chooses the device.\n", stderr);
    return 2;
  }
  const Device device = Device::best();
  const Tensor pool = random_pool(device);
  std::vector<Comparison> comparisons;
  for (const char* file : std::span(argv + 1, argv + argc)) {
    comparisons.emplace_back(file, pool);
  }
  std::vector<std::function<void()>> tasks;
  for (Comparison& comparison : comparisons) {
    for (const bool is_checked : {false, true}) {
      tasks.emplace_back([&comparison, is_checked] { comparison.compile(is_checked); });
    }
  }
  run_in_parallel(tasks);
  fmt::print("{}\n{:<18}{:>10}{:>12}{:>9}\n", device.description(), "case", "plain_us",
             "checked_us", "cost");
  for (const Comparison& comparison : comparisons) {
    comparison.report();
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
