// KILN_FUZZ_COUNT programs are run, from seed KILN_FUZZ_SEED on, over KILN_FUZZ_THREADS threads.
// One in 50 of that, or KILN_FUZZ_LARGE_COUNT, is the number of large ones. KILN_FUZZ_PRINT=1 shows
// each program before it runs, which places a crash.
#include "tests/conformance/random_program.hpp"

#include <doctest/doctest.h>
#include <fmt/core.h>

#include <atomic>
#include <functional>
#include <mutex>
#include <thread>

#include "base/environment.hpp"
#include "ir/interpreter/compare.hpp"
#include "ir/simplify.hpp"
#include "ir/text/printer.hpp"
#include "kiln/error.hpp"
#include "ops/program_text.hpp"

namespace kiln::test {
namespace {

std::int64_t setting(const char* variable, std::int64_t otherwise) {
  const std::optional<std::string> text = environment(variable);
  return text ? std::stoll(*text) : otherwise;
}

/// What is wrong with the passes that need no device.
std::string front_end_problems(const RandomProgram& program) {
  const ir::Graph graph = ops::parse_program(program.text, "random.kiln");
  const std::string printed = ir::print_program(graph);
  if (!ir::same_graph(graph, ops::parse_program(printed, "printed.kiln"))) {
    return "this parses to another graph:\n" + printed;
  }
  const Arrays expected = ir::interpret(graph, program.calls[0].inputs).outputs;
  const Arrays simplified = ir::interpret(ir::simplify(graph), program.calls[0].inputs).outputs;
  for (std::size_t number = 0; number < expected.size(); ++number) {
    if (const ir::Comparison comparison = ir::compare_exactly(expected[number], simplified[number]);
        !comparison.agrees) {
      return fmt::format("simplifying changes result {}: {}\n", number, comparison.report);
    }
  }
  return {};
}

/// Runs `test` on each of `count` programs, and fails for each that has problems.
void for_each_program(std::int64_t count, Scale scale,
                      const std::function<std::string(const RandomProgram&)>& test) {
  const std::int64_t first = setting("KILN_FUZZ_SEED", 1);
  std::atomic<std::int64_t> next = first;
  const auto work = [&] {
    for (std::int64_t seed = next++; seed < first + count; seed = next++) {
      RandomProgram program;
      std::string problems;
      try {
        program = random_program(seed, scale);
        if (environment("KILN_FUZZ_PRINT")) {
          fmt::print(stderr, "seed {}\n{}", seed, program.text);
        }
        problems = test(program);
      } catch (const std::exception& error) {
        problems = fmt::format("{}\n{}", error.what(), program.text);
      }
      CHECK_MESSAGE(problems.empty(), "KILN_FUZZ_SEED=", seed, "\n", problems);
    }
  };
  std::vector<std::jthread> threads(
      setting("KILN_FUZZ_THREADS", std::thread::hardware_concurrency()));
  for (std::jthread& thread : threads) {
    thread = std::jthread(work);
  }
}

std::int64_t program_count() {
  return setting("KILN_FUZZ_COUNT", 16);
}

void check_on_device(std::int64_t count, Scale scale) {
  const Device& device = device_under_test();
  std::mutex mutex;
  int calls = 0;
  double undetermined = 0;
  for_each_program(count, scale, [&](const RandomProgram& random) {
    const Program program(random.text);
    for (const auto& [inputs, options] : random.calls) {
      const Outcome outcome = program.run(inputs, options);
      if (!outcome.problems.empty()) {
        return outcome.problems;
      }
      const std::scoped_lock lock(mutex);
      ++calls;
      undetermined += static_cast<double>(outcome.undetermined) /
                      static_cast<double>(std::max<std::int64_t>(outcome.elements, 1));
    }
    return std::string();
  });
  fmt::print("{} programs, {} right calls on {}; rounding left {:.2f}% of the results undecided\n",
             count, calls, device.name(), 100 * undetermined / std::max(calls, 1));
  CHECK(undetermined <= 3 + 0.05 * calls);
}

TEST_CASE("random programs print, parse back and simplify" * doctest::test_suite("no device")) {
  for_each_program(program_count(), Scale::small, [](const RandomProgram& program) {
    const std::string problems = front_end_problems(program);
    return problems.empty() ? problems : problems + program.text;
  });
}

// The verifiers of both IRs are the check. Nothing is compiled, so this covers many programs, and
// targets that can't run here.
TEST_CASE("random programs are lowered for every kind of target" *
          doctest::test_suite("no device")) {
  for_each_program(program_count(), Scale::small, [](const RandomProgram& program) {
    const ir::Graph graph = ops::parse_program(program.text, "random.kiln");
    const auto& [inputs, options] = program.calls[0];
    const codegen::Call call = call_of(graph, inputs, options);
    // gfx1036 is so small that these programs fill it.
    for (const char* target : {"sm_90a", "gfx90a", "gfx1036", "cpu:x86-64-v3"}) {
      try {
        codegen::lower(graph, call, parse_target(target), {.explain = true});
      } catch (const Error& error) {
        return fmt::format("{}: {}\n{}{}", target, error.what(), program.text,
                           describe_call(inputs, options));
      }
    }
    return std::string();
  });
}

TEST_CASE("random programs agree with the interpreter") {
  check_on_device(program_count(), Scale::small);
}

TEST_CASE("large random programs agree with the interpreter" * doctest::test_suite("large")) {
  check_on_device(setting("KILN_FUZZ_LARGE_COUNT", program_count() / 50), Scale::large);
}

}  // namespace
}  // namespace kiln::test
