#include "tests/conformance/schedules.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <atomic>
#include <thread>

#include "base/environment.hpp"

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

}  // namespace

bool is_emulated() {
  return device_under_test().name().starts_with("emu:") || environment("HSA_DOUBLE");
}

bool is_real_gpu() {
  return !is_emulated() && device_under_test().name() != "cpu";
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
  const Arrays right = program.check(inputs, schedules[0]).results;
  std::atomic<std::size_t> next = 1;
  const auto work = [&] {
    for (std::size_t number = next++; number < schedules.size(); number = next++) {
      std::string problems;
      try {
        // The interpreter takes a while, and whole numbers give the same bits in any order.
        const Outcome outcome = program.launch(inputs, schedules[number]);
        if (!outcome.problems.empty() || !outcome.fault.empty() ||
            !std::ranges::equal(outcome.results, right, {}, &HostArray::bytes, &HostArray::bytes)) {
          problems = outcome.problems + program.run(inputs, schedules[number]).problems;
        }
      } catch (const std::exception& error) {
        problems =
            error.what() + ("\n" + program.text()) + describe_call(inputs, schedules[number]);
      }
      CHECK_MESSAGE(problems.empty(), problems);
    }
  };
  std::vector<std::jthread> threads(std::thread::hardware_concurrency());
  std::ranges::generate(threads, [&] { return std::jthread(work); });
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
