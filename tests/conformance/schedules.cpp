#include "tests/conformance/schedules.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <atomic>
#include <thread>

#include "base/environment.hpp"
#include "ir/interpreter/compare.hpp"
#include "runtime/access.hpp"

namespace kiln::test {
namespace {

/// The options for a run under each schedule, the default first.
std::vector<RunOptions> schedules_of(const Program& program, const Arrays& inputs,
                                     const RunOptions& options) {
  const std::vector<codegen::Choice> choices = program.choices(inputs, options);
  std::vector<RunOptions> schedules = {options};
  for (std::size_t number = 0; number < choices.size(); ++number) {
    for (const std::string& candidate : std::span(choices[number].candidates).subspan(1)) {
      std::vector<std::string>& chosen = schedules.emplace_back(options).chosen;
      chosen.resize(choices.size());
      chosen[number] = candidate;
    }
  }
  return schedules;
}

// An outcome for each schedule but the first. They compile side by side.
std::vector<Outcome> launch_others(const Program& program, const Arrays& inputs,
                                   const std::vector<RunOptions>& schedules) {
  std::vector<Outcome> outcomes(schedules.size());
  std::atomic<std::size_t> next = 1;
  const auto work = [&] {
    for (std::size_t number = next++; number < schedules.size(); number = next++) {
      try {
        outcomes[number] = program.launch(inputs, schedules[number]);
      } catch (const std::exception& error) {
        outcomes[number].problems = error.what();
      }
    }
  };
  std::vector<std::jthread> threads(std::thread::hardware_concurrency());
  std::ranges::generate(threads, [&] { return std::jthread(work); });
  threads.clear();
  return outcomes;
}

}  // namespace

bool is_emulated() {
  return device_under_test().name().starts_with("emu:") || environment("HSA_DOUBLE");
}

bool is_real_gpu() {
  return !is_emulated() && device_under_test().name() != "cpu";
}

std::optional<Target> older_target() {
  const Device& device = device_under_test();
  if (device.name().starts_with("cuda:") && runtime::Access::of(device).target().generation > 80) {
    return parse_target("sm_80");
  }
  return std::nullopt;
}

void check_schedules(const Program& program, const Arrays& inputs, const RunOptions& options,
                     std::size_t most) {
  std::vector<RunOptions> schedules = schedules_of(program, inputs, options);
  if (is_emulated() && !environment("KILN_MATMUL_SHAPES")) {
    schedules.resize(std::min<std::size_t>(schedules.size(), 4));
    schedules = {Random(std::hash<std::string>()(program.text())).pick(schedules)};
  }
  for (Random random(most); schedules.size() > most;) {
    schedules.erase(schedules.begin() + random.between(1, std::ssize(schedules) - 1));
  }
  const Outcome first = program.check(inputs, schedules[0]);
  const std::vector<Outcome> outcomes = launch_others(program, inputs, schedules);
  // The interpreter takes a while, so it runs once more for all whose bits are not the first's.
  ir::Graph repeated = {.inputs = program.graph().inputs};
  Arrays results;
  std::vector<std::size_t> owners;
  for (std::size_t number = 1; number < schedules.size(); ++number) {
    const Outcome& outcome = outcomes[number];
    const bool is_sound =
        outcome.problems.empty() && (outcome.fault.empty() || !first.fault.empty());
    CHECK_MESSAGE(is_sound, outcome.problems, outcome.fault, "\n", program.text(),
                  describe_call(inputs, schedules[number]));
    for (std::size_t result = 0; result < outcome.results.size(); ++result) {
      if (outcome.results[result].bytes != first.results[result].bytes) {
        repeated.outputs.push_back(program.graph().outputs[result]);
        results.push_back(outcome.results[result]);
        owners.push_back(number);
      }
    }
  }
  if (results.empty()) {
    return;
  }
  auto owner = owners.begin();
  for (const ir::Comparison& each : ir::compare_with_interpreter(repeated, first.inputs, results)) {
    const RunOptions& schedule = schedules[*owner++];
    CHECK_MESSAGE(each.agrees, each.report, "\n", program.text(), describe_call(inputs, schedule));
  }
}

codegen::Call dense_call(const ir::Graph& graph, const Dimensions& dimensions) {
  codegen::Call call;
  for (const ir::NodePtr& input : graph.inputs) {
    call.arguments.push_back({.shape = shape_of(*input, dimensions)});
  }
  call.results.resize(graph.outputs.size());
  return call;
}

}  // namespace kiln::test
