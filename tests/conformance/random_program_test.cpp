// KILN_FUZZ_COUNT plain programs are run, and a share of that number in the other styles, from seed
// KILN_FUZZ_SEED on and over KILN_FUZZ_THREADS threads. To repeat one failure, give its test case
// and seed, and a count of 1. KILN_FUZZ_PRINT=1 shows each program first, which places a crash.
#include "tests/conformance/random_program.hpp"

#include <doctest/doctest.h>
#include <fmt/core.h>

#include <atomic>
#include <functional>
#include <mutex>
#include <thread>

#include "base/arithmetic.hpp"
#include "base/environment.hpp"
#include "ir/interpreter/compare.hpp"
#include "ir/simplify.hpp"
#include "ir/text/printer.hpp"
#include "jit/kernel_cache.hpp"
#include "jit/program.hpp"
#include "jit/remote/protocol.hpp"
#include "kiln/error.hpp"
#include "ops/program_text.hpp"
#include "tests/support/compilers.hpp"
#include "tests/support/environment.hpp"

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

codegen::Program lowered(const RandomProgram& program, const Target& target) {
  const ir::Graph graph = ops::parse_program(program.text, "random.kiln");
  const auto& [inputs, options] = program.calls[0];
  return codegen::lower(graph, call_of(graph, inputs, options), target,
                        {.fuse = program.fuse, .explain = true});
}

/// What the compiler's own checks, and the verifiers of both IRs, find.
std::string lowering_problems(const RandomProgram& program) {
  // gfx1036 is so small that these programs fill it.
  for (const char* target : {"sm_90a", "gfx90a", "gfx1036", "cpu:x86-64-v3"}) {
    try {
      lowered(program, parse_target(target));
    } catch (const Error& error) {
      return fmt::format("{}: {}\n{}{}", target, error.what(), program.text,
                         describe_call(program.calls[0].inputs, program.calls[0].options));
    }
  }
  return {};
}

/// Runs `test` on each of `count` programs, and fails for each that has problems.
void for_each_program(std::int64_t count, Style style,
                      const std::function<std::string(const RandomProgram&)>& test) {
  const std::int64_t first = setting("KILN_FUZZ_SEED", 1);
  std::atomic<std::int64_t> next = first;
  const auto work = [&] {
    for (std::int64_t seed = next++; seed < first + count; seed = next++) {
      RandomProgram program;
      std::string problems;
      try {
        program = random_program(seed, style);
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

std::int64_t program_count(std::int64_t one_in = 1) {
  return ceil_div(setting("KILN_FUZZ_COUNT", 16), one_in);
}

void check_on_device(std::int64_t count, Style style) {
  const Device& device = device_under_test();
  std::mutex mutex;
  int calls = 0;
  double undetermined = 0;
  for_each_program(count, style, [&](const RandomProgram& random) {
    // Bounds checks must change no result, and find no fault. The seed decides who gets them.
    const Checks checks = {.bounds = random.text.size() % 4 == 0};
    const Program program(random.text, {.fuse = random.fuse, .checks = checks});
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
  for_each_program(program_count(), Style::plain, [](const RandomProgram& program) {
    const std::string problems = front_end_problems(program);
    return problems.empty() ? problems : problems + program.text;
  });
}

// Nothing is compiled, so this covers many programs, and targets that can't run here.
TEST_CASE("random programs are lowered for every kind of target" *
          doctest::test_suite("no device")) {
  for_each_program(program_count(), Style::plain, lowering_problems);
}

TEST_CASE("tangled random programs are lowered for every kind of target" *
          doctest::test_suite("no device")) {
  for_each_program(program_count(4), Style::tangled, lowering_problems);
}

TEST_CASE("a server makes the client's own kernels of a random program" *
          doctest::test_suite("no device")) {
  for_each_program(program_count(), Style::plain, [](const RandomProgram& program) {
    for (const Target& target : {parse_target("sm_90a"), parse_target("cpu")}) {
      const std::vector<codegen::KernelSource> plain = lowered(program, target).kernels;
      if (plain.empty()) {
        continue;
      }
      codegen::Origin origin = *plain.front().origin;
      origin.options.checks = target.is_gpu() ? Checks() : Checks::all();
      const std::vector<codegen::KernelSource> wanted =
          codegen::lower(origin.graph, origin.call, target, origin.options).kernels;
      const detail::KernelsRequest got = detail::decode_request(detail::encode_request(
          {target, origin.options, {{ir::print_program(origin.graph), origin.call}}}));
      const codegen::Program made =
          codegen::lower(detail::Program::parse({got.program->text}).graph, got.program->call,
                         got.target, got.options);
      const auto text = &codegen::KernelSource::text;
      if (!std::ranges::equal(wanted, made.kernels, {}, text, text)) {
        return fmt::format("they differ for {}\n{}", target.name, program.text);
      }
    }
    return std::string();
  });
}

TEST_CASE("random programs compile for NVIDIA and AMD" * doctest::test_suite("no device")) {
  use_temporary_cache();
  for (const Target& target : {parse_target("sm_90a"), parse_target("gfx90a")}) {
    if (has_compiler(target)) {
      for_each_program(program_count(30), Style::plain, [&](const RandomProgram& program) {
        detail::build_binaries(target, lowered(program, target).kernels, false);
        return std::string();
      });
    }
  }
}

TEST_CASE("random programs agree with the interpreter") {
  check_on_device(program_count(), Style::plain);
}

TEST_CASE("tangled random programs agree with the interpreter") {
  check_on_device(program_count(10), Style::tangled);
}

TEST_CASE("random programs agree with the interpreter on older processors") {
  if (device_under_test().name() != "cpu") {
    return;
  }
  std::vector<Target> targets = runnable_cpu_targets();
  targets.pop_back();
  for (const Target& target : targets) {
    for_each_program(program_count(4), Style::plain, [&](const RandomProgram& random) {
      auto [inputs, options] = random.calls[0];
      options.target = target;
      const std::string problems = Program(random.text).run(inputs, options).problems;
      return problems.empty() ? problems : fmt::format("{}: {}", target.name, problems);
    });
  }
}

TEST_CASE("large random programs agree with the interpreter" * doctest::test_suite("large")) {
  check_on_device(program_count(50), Style::large);
}

}  // namespace
}  // namespace kiln::test
