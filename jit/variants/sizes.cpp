#include "jit/variants/sizes.hpp"

#include <algorithm>
#include <limits>
#include <set>

#include "base/error.hpp"
#include "ir/verify.hpp"
#include "jit/variants/coverage.hpp"

namespace kiln::detail {
namespace {

constexpr std::int64_t kLargestStatedSize = std::int64_t{1} << 48;

// Strides are not searched over, so in a guard each stands for its value in the call.
std::vector<plan::Guard> guards_on_sizes(const plan::Plan& plan, const codegen::Call& call) {
  const std::vector<std::int64_t> values = symbol_values(plan.symbols, call);
  std::vector<plan::Guard> guards = plan.guards;
  for (plan::Guard& guard : guards) {
    for (Formula::Step& step : guard.value.steps) {
      if (step.op == Formula::Op::symbol && plan.symbols[step.operand].is_stride) {
        step = {Formula::Op::constant, values[step.operand]};
      }
    }
  }
  return guards;
}

/// Whether each axis's rule leads, through other axes, to one that needs no other.
bool has_grounded_rules(const Layout& layout, int rank) {
  for (int axis = 0; axis < rank; ++axis) {
    std::int8_t rule = layout.rules[axis];
    for (int steps = 0; steps < rank && rule >= 0 && rule < rank; ++steps) {
      rule = layout.rules[rule];
    }
    if (rule >= 0 || rule < Layout::kUnit) {
      return false;
    }
  }
  return true;
}

bool is_argument_for(const ir::Node& input, const codegen::Call::Argument& argument,
                     bool any_size) {
  const auto fits = [](const ir::Index& declared, std::int64_t size) {
    return size >= 0 && declared.constant().value_or(size) == size;
  };
  if (!std::ranges::equal(input.shape, argument.shape, fits) ||
      (argument.by_value && input.rank() > 0)) {
    return false;
  }
  return argument.layout.dense || (has_grounded_rules(argument.layout, input.rank()) &&
                                   (any_size || argument.strides.size() == argument.shape.size()));
}

}  // namespace

codegen::Symbols dimensions_of(const ir::Graph& graph) {
  codegen::Symbols symbols;
  for (int number = 0; number < std::ssize(graph.inputs); ++number) {
    const ir::Indices& shape = graph.inputs[number]->shape;
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      if (const ir::Atom* dimension = shape[axis].atom()) {
        symbols.declare({dimension->name, number, axis, false}, 0);
      }
    }
  }
  return symbols;
}

codegen::Call dense_call(const ir::Graph& graph, std::span<const JitOptions::InPlace> in_place) {
  codegen::Call call;
  call.results.resize(graph.outputs.size());
  for (const ir::NodePtr& input : graph.inputs) {
    call.arguments.push_back({.by_value = input->rank() == 0});
    for (const ir::Index& size : input->shape) {
      call.arguments.back().shape.push_back(size.constant().value_or(1));
    }
  }
  for (const auto [result, arg] : in_place) {
    const bool is_free =
        result >= 0 && result < std::ssize(call.results) && !call.results[result].in_place;
    if (is_free) {
      call.results[result].in_place = arg;
    }
    if (is_free && arg >= 0 && arg < std::ssize(call.arguments)) {
      call.arguments[arg].by_value = false;
    }
    if (!is_free || !can_overwrite(graph, call) ||
        graph.inputs[arg]->shape != graph.outputs[result]->shape) {
      fail(ErrorKind::argument,
           "{}: result {} can't overwrite argument {}; both must exist, have one type, and be "
           "named once",
           graph.name, result, arg);
    }
  }
  return call;
}

bool can_overwrite(const ir::Graph& graph, const codegen::Call& call) {
  std::set<int> taken;
  for (std::size_t result = 0; result < call.results.size(); ++result) {
    if (!call.results[result].in_place) {
      continue;
    }
    const int number = *call.results[result].in_place;
    if (number < 0 || number >= std::ssize(graph.inputs) || !taken.insert(number).second ||
        call.arguments[number].by_value || !call.arguments[number].layout.dense ||
        graph.inputs[number]->dtype != graph.outputs[result]->dtype ||
        graph.inputs[number]->rank() != graph.outputs[result]->rank()) {
      return false;
    }
  }
  return true;
}

bool is_call_of(const ir::Graph& graph, const codegen::Call& call) {
  const auto fits = [&](const ir::NodePtr& input, const codegen::Call::Argument& argument) {
    return is_argument_for(*input, argument, call.any_size);
  };
  return std::ranges::equal(graph.inputs, call.arguments, fits) &&
         call.results.size() == graph.outputs.size() && can_overwrite(graph, call);
}

void check_ranges(const SizeRanges& ranges) {
  for (const auto& [name, range] : ranges) {
    if (range.min < 0 || range.min > range.max || range.max > kLargestStatedSize) {
      fail(ErrorKind::argument, "{} = {}..{} is not a range of sizes, which go from 0 to 2^48",
           name, range.min, range.max);
    }
  }
}

std::vector<std::int64_t> symbol_values(std::span<const plan::Symbol> symbols,
                                        const codegen::Call& call) {
  std::vector<std::int64_t> values;
  for (const plan::Symbol& symbol : symbols) {
    const codegen::Call::Argument& argument = call.arguments[symbol.argument];
    values.push_back((symbol.is_stride ? argument.strides : argument.shape).at(symbol.axis));
  }
  return values;
}

std::vector<SizeRange> ranges_of(const ir::Graph& graph, const codegen::Call& example,
                                 const SizeRanges& ranges) {
  const codegen::Symbols dimensions = dimensions_of(graph);
  std::vector<SizeRange> box;
  for (const plan::Symbol& symbol : dimensions.declared()) {
    const std::int64_t size = example.arguments[symbol.argument].shape[symbol.axis];
    const auto stated = ranges.find(symbol.name);
    box.push_back(stated != ranges.end() ? stated->second : SizeRange{size, size});
  }
  return box;
}

bool lower_all_sizes(const ir::Graph& graph, codegen::Call example, const SizeRanges& ranges,
                     const LowerCall& lower) {
  const codegen::Symbols dimensions = dimensions_of(graph);
  const std::vector<SizeRange> box = ranges_of(graph, example, ranges);
  const std::vector<ir::Requirement> requirements = ir::requirements(graph);
  std::string broken;
  bool has_lowered = false;
  const bool is_complete = cover(box, [&](std::span<const std::int64_t> sizes) {
    for (const ir::Requirement& requirement : requirements) {
      const Formula formula = dimensions.formula(requirement.non_negative);
      if (formula.evaluate(sizes) < 0) {
        broken = requirement.message;
        return std::vector<plan::Guard>{{formula, std::numeric_limits<std::int64_t>::min(), -1}};
      }
    }
    for (std::size_t i = 0; i < graph.inputs.size(); ++i) {
      std::ranges::transform(
          graph.inputs[i]->shape, example.arguments[i].shape.begin(),
          [&](const ir::Index& size) { return dimensions.formula(size).evaluate(sizes); });
    }
    has_lowered = true;
    return guards_on_sizes(lower(example), example);
  });
  if (!has_lowered) {
    fail(ErrorKind::shape, "{}: no sizes in the ranges make sense of it: {}", graph.name, broken);
  }
  return is_complete;
}

}  // namespace kiln::detail
