#include "tests/support/program.hpp"

#include <doctest/doctest.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <sstream>

#include "base/dtype.hpp"
#include "base/error.hpp"
#include "ir/interpreter/compare.hpp"
#include "jit/executable.hpp"
#include "jit/kernel_cache.hpp"
#include "kiln/error.hpp"
#include "ops/program_text.hpp"

namespace kiln::test {
namespace {

Argument number_of(Scalar value) {
  if (is_float(value.dtype)) {
    return value.to_double();
  }
  if (value.dtype == boolean) {
    return value.bits != 0;
  }
  return value.dtype == u64 ? Argument(value.bits) : Argument(value.to_integer());
}

Arrangement arrangement_of(const RunOptions& options, std::size_t argument) {
  return options.arguments[std::min(argument, options.arguments.size() - 1)];
}

Target target_of(const RunOptions& options) {
  return options.target.value_or(runtime::Access::of(device_under_test()).target());
}

void launch_lowered(codegen::Program lowered, const Target& target, bool fast_math,
                    const Stream& stream, std::span<const Argument> arguments,
                    std::span<const Tensor> results) {
  runtime::Stream& queue = *runtime::Access::of(stream);
  std::vector<std::shared_ptr<runtime::Kernel>> kernels;
  for (const auto& binary : detail::build_binaries(target, lowered.kernels, fast_math)) {
    kernels.push_back(queue.device().load(*binary, lowered.kernels[kernels.size()].entry));
  }
  const detail::Executable executable(std::move(lowered.plan), std::move(kernels), queue.device());
  detail::Binding binding;
  ensure(executable.bind({arguments}, binding), "a variant refuses the call that it was made for");
  executable.launch(queue, results, binding);
}

/// The message of the fault that waiting for `stream` raises, or nothing.
std::string wait_for(const Stream& stream) {
  try {
    stream.synchronize();
    return {};
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::fault) {
      throw;
    }
    return error.what();
  }
}

}  // namespace

std::string one_line_program(std::string_view parameters, std::string_view results) {
  return fmt::format("def f({}):\n    return {}\n", parameters, results);
}

std::string comma_separated(const std::vector<std::string>& items) {
  return fmt::format("{}", fmt::join(items, ", "));
}

void add_each(std::vector<std::string>& items, std::string_view pattern, std::string_view words) {
  std::istringstream stream{std::string(words)};
  for (std::string word; stream >> word;) {
    items.push_back(fmt::format(fmt::runtime(pattern), word));
  }
}

std::string listed_program(std::string_view parameters, const std::vector<std::string>& results) {
  std::string text = fmt::format("def f({}):\n", parameters);
  std::vector<std::string> names;
  for (const std::string& result : results) {
    names.push_back(fmt::format("r{}", names.size()));
    text += fmt::format("    {} = {}\n", names.back(), result);
  }
  return text + fmt::format("    return {}\n", comma_separated(names));
}

std::int64_t size_of(const ir::Index& size, const Dimensions& dimensions) {
  return ir::evaluate(size, [&](const ir::Atom& atom) { return dimensions.at(atom.name); });
}

Sizes shape_of(const ir::Node& node, const Dimensions& dimensions) {
  Sizes shape;
  for (const ir::Index& size : node.shape) {
    shape.push_back(size_of(size, dimensions));
  }
  return shape;
}

Arrays draw_inputs(const ir::Graph& graph, Random& random, const Dimensions& dimensions,
                   Values values) {
  Arrays inputs;
  for (const ir::NodePtr& input : graph.inputs) {
    inputs.push_back(random.array(input->dtype, shape_of(*input, dimensions), values));
  }
  return inputs;
}

std::string describe_call(const Arrays& inputs, const RunOptions& options) {
  std::string text;
  for (std::size_t number = 0; number < inputs.size(); ++number) {
    text += fmt::format("argument {}: [{}], {}\n", number, fmt::join(inputs[number].shape, ", "),
                        name_of(arrangement_of(options, number)));
  }
  for (const JitOptions::InPlace& pair : options.in_place) {
    text += fmt::format("result {} is written over argument {}\n", pair.result, pair.arg);
  }
  if (options.target) {
    text += fmt::format("compiled for {}\n", options.target->name);
  }
  if (!options.chosen.empty()) {
    text += fmt::format("schedules: {}\n", fmt::join(options.chosen, "; "));
  }
  return text + fmt::format("results: {}; numbers by value: {}; variant for any size: {}\n",
                            name_of(options.results), options.by_value, options.any_size);
}

codegen::Call call_of(const ir::Graph& graph, const Arrays& inputs, const RunOptions& options) {
  codegen::Call call = {.any_size = options.any_size};
  for (const HostArray& input : inputs) {
    const Arrangement arrangement = arrangement_of(options, call.arguments.size());
    codegen::Call::Argument& argument = call.arguments.emplace_back();
    argument.by_value = options.by_value && input.rank() == 0;
    if (!argument.by_value) {
      argument.shape = input.shape;
      argument.strides = strides_of(input.shape, arrangement);
      argument.layout = Layout::of(argument.shape, argument.strides, nullptr);
      argument.layout.aligned = !is_misaligned(arrangement);
    }
  }
  call.results.resize(graph.outputs.size(), {.aligned = !is_misaligned(options.results)});
  for (const auto [result, argument] : options.in_place) {
    call.results[result] = {call.arguments[argument].layout.aligned, argument};
  }
  return call;
}

void check_identical(const Arrays& expected, const Arrays& actual) {
  REQUIRE(actual.size() == expected.size());
  for (std::size_t number = 0; number < expected.size(); ++number) {
    const ir::Comparison comparison = ir::compare_exactly(expected[number], actual[number]);
    CHECK_MESSAGE(comparison.agrees, "result ", number, ": ", comparison.report);
  }
}

Program::Program(std::string text, const JitOptions& options)
    : text_(std::move(text)),
      options_(options),
      graph_(ops::parse_program(text_, "test.kiln")),
      function_(Function::parse(text_, {}, options)) {}

Arrays Program::draw(const Dimensions& dimensions, Values values) {
  return draw_inputs(graph_, random_, dimensions, values);
}

codegen::Program Program::lowered(const codegen::Call& call, const RunOptions& options) const {
  return codegen::lower(graph_, call, target_of(options),
                        {.fast_math = options_.fast_math,
                         .fuse = options_.fuse,
                         .chosen = options.chosen,
                         .checks = options_.checks});
}

std::vector<codegen::Choice> Program::choices(const Arrays& inputs,
                                              const RunOptions& options) const {
  return lowered(call_of(graph_, inputs, options), options).choices;
}

Outcome Program::launch(const Arrays& inputs, const RunOptions& options) const {
  Outcome outcome;
  std::vector<GuardedTensor> operands;
  std::vector<Argument> arguments;
  for (const HostArray& input : inputs) {
    const GuardedTensor& operand =
        operands.emplace_back(input, arrangement_of(options, arguments.size()));
    outcome.inputs.push_back(operand.initial_values());
    arguments.push_back(options.by_value && input.rank() == 0 ? number_of(input.get(0))
                                                              : operand.tensor());
  }
  std::vector<GuardedTensor> targets;
  for (const TensorType& type : function_.result_types(arguments)) {
    targets.push_back(GuardedTensor::poisoned(type.dtype, type.shape, options.results));
  }
  for (const JitOptions::InPlace& pair : options.in_place) {
    targets[pair.result] = operands[pair.arg];
  }
  std::vector<Tensor> results;
  std::ranges::transform(targets, std::back_inserter(results), &GuardedTensor::tensor);

  // With a stream of its own, a run never meets the fault of one on another thread.
  const Stream stream(device_under_test());
  stream.wait(device_under_test().default_stream().record());
  const std::int64_t launches_before = statistics().launches;
  if (options.any_size || options.target || !options.chosen.empty()) {
    codegen::Call call = call_of(graph_, inputs, options);
    for (std::size_t number = 0; number < operands.size(); ++number) {
      call.arguments[number].layout = runtime::Access::of(operands[number].tensor()).layout;
    }
    launch_lowered(lowered(call, options), target_of(options), options_.fast_math, stream,
                   arguments, results);
  } else {
    function_.run(stream, arguments, results);
  }
  outcome.launches = statistics().launches - launches_before;
  outcome.fault = wait_for(stream);

  for (const GuardedTensor& target : targets) {
    if (!target.guards_are_intact()) {
      outcome.problems +=
          fmt::format("result {}: a write fell outside it\n", outcome.results.size());
    }
    outcome.results.push_back(download(target.tensor()));
  }
  for (int number = 0; number < std::ssize(operands); ++number) {
    if (std::ranges::count(options.in_place, number, &JitOptions::InPlace::arg) == 0 &&
        !operands[number].is_untouched()) {
      outcome.problems += fmt::format("argument {} was written to\n", number);
    }
  }
  return outcome;
}

Outcome Program::run(const Arrays& inputs, const RunOptions& options) const {
  Outcome outcome = launch(inputs, options);
  const std::vector<ir::Comparison> comparisons =
      ir::compare_with_interpreter(graph_, outcome.inputs, outcome.results, options_.fast_math);
  for (std::size_t number = 0; number < comparisons.size(); ++number) {
    outcome.elements += outcome.results[number].size();
    outcome.undetermined += comparisons[number].undetermined;
    if (!comparisons[number].agrees) {
      outcome.problems += fmt::format("result {}: {}\n", number, comparisons[number].report);
    }
  }
  if (!outcome.fault.empty() &&
      ir::interpret(graph_, outcome.inputs).fault.code == FaultCode::none) {
    outcome.problems += fmt::format("a fault was raised for no reason: {}\n", outcome.fault);
  }
  if (!outcome.problems.empty()) {
    outcome.problems += text_ + describe_call(inputs, options);
  }
  return outcome;
}

Outcome Program::check(const Arrays& inputs, const RunOptions& options) const {
  Outcome outcome = run(inputs, options);
  CHECK_MESSAGE(outcome.problems.empty(), outcome.problems);
  CHECK_MESSAGE(outcome.undetermined * 50 <= outcome.elements, text_,
                describe_call(inputs, options));
  return outcome;
}

Outcome Program::expect(const Arrays& inputs, const Arrays& expected,
                        const RunOptions& options) const {
  INFO(text_);
  Outcome outcome = run(inputs, options);
  CHECK_MESSAGE(outcome.problems.empty(), outcome.problems);
  check_identical(expected, outcome.results);
  return outcome;
}

}  // namespace kiln::test
