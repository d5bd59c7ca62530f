#include "jit/bundle/validation.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "base/arithmetic.hpp"
#include "jit/bundle/encoding.hpp"
#include "jit/custom/signature.hpp"

namespace kiln::bundle {
namespace {

constexpr int kMaxArgumentBytes = 1 << 15;
constexpr int kMaxClusterBlocks = 16;

void expect(bool holds, const char* otherwise) {
  if (!holds) {
    throw Unreadable(otherwise);
  }
}

bool is_below(std::int64_t index, std::size_t count) {
  return index >= 0 && static_cast<std::size_t>(index) < count;
}

void check_formula(const Formula& formula, std::size_t symbols) {
  for (const auto& [op, operand] : formula.steps) {
    expect(op != Formula::Op::symbol || is_below(operand, symbols),
           "a formula uses a symbol that does not exist");
  }
}

void check_formulas(std::span<const Formula> formulas, std::size_t symbols) {
  for (const Formula& formula : formulas) {
    check_formula(formula, symbols);
  }
}

void check_source(plan::Parameter::Source source, int number, const plan::Plan& plan) {
  const bool is_argument =
      source == plan::Parameter::Source::argument || source == plan::Parameter::Source::converted;
  expect(!is_argument || is_below(number, plan.arguments.size()),
         "a kernel takes an argument that does not exist");
  expect(source != plan::Parameter::Source::result || is_below(number, plan.results.size()),
         "a kernel takes a result that does not exist");
}

void check_parameter(const plan::Parameter& parameter, int bytes, const plan::Launch& launch,
                     const plan::Plan& plan) {
  check_source(parameter.source, parameter.number, plan);
  check_formula(parameter.formula, plan.symbols.size());
  expect(parameter.offset >= 0 && parameter.offset <= launch.argument_bytes - bytes,
         "a parameter lies outside its argument block");
}

void check_launch(const plan::Launch& launch, const StoredPlan& stored) {
  const plan::Plan& plan = stored.plan;
  const std::size_t symbols = plan.symbols.size();
  expect(is_below(launch.kernel, stored.kernels.size()), "a launch has no kernel");
  expect(launch.cluster >= 1 && launch.cluster <= kMaxClusterBlocks &&
             launch.dynamic_shared_bytes >= 0 && launch.argument_bytes >= 0 &&
             launch.argument_bytes <= kMaxArgumentBytes,
         "a launch has an impossible shape");
  check_formula(launch.blocks, symbols);
  check_formula(launch.threads, symbols);
  if (launch.custom) {
    check_formulas(launch.custom->blocks, symbols);
    check_formulas(launch.custom->threads, symbols);
    check_formula(launch.custom->shared_bytes, symbols);
  }
  for (const plan::Parameter& parameter : launch.parameters) {
    expect(parameter.bytes >= 1 && parameter.bytes <= 8, "a parameter has an impossible width");
    check_parameter(parameter, parameter.bytes, launch, plan);
  }
  for (const plan::TensorMap& map : launch.tensor_maps) {
    check_parameter(map.base, plan::TensorMap::kBytes, launch, plan);
    check_formula(map.start, symbols);
    check_formulas(map.sizes, symbols);
    check_formulas(map.strides, symbols);
  }
  check_formula(launch.work.operations, symbols);
  for (const plan::Work::Traffic& traffic : launch.work.traffic) {
    check_source(traffic.source, traffic.number, plan);
    check_formula(traffic.bytes, symbols);
  }
}

bool is_same_symbol(const plan::Symbol& a, const plan::Symbol& b) {
  return a.argument == b.argument && a.axis == b.axis && a.is_stride == b.is_stride;
}

}  // namespace

void validate(const StoredFunction& function) {
  const std::size_t symbols = function.dimensions.size();
  for (const auto* tensors : {&function.parameters, &function.results}) {
    for (const StoredFunction::Tensor& tensor : *tensors) {
      expect(tensor.shape.size() <= kMaxRank, "a tensor has too many axes");
      check_formulas(tensor.shape, symbols);
    }
  }
  for (const StoredFunction::Requirement& requirement : function.requirements) {
    check_formula(requirement.non_negative, symbols);
  }
  for (const StoredFunction::Dimension& dimension : function.dimensions) {
    expect(dimension.min.has_value() == dimension.max.has_value(), "a range has only one end");
  }
}

void validate(const StoredImage& image) {
  std::int64_t bytes = 0;
  for (const KernelParameter& parameter : image.parameters) {
    expect(custom::is_possible(parameter), "a kernel's parameter has an impossible type");
    bytes = round_up(bytes, parameter.alignment) + parameter.bytes;
  }
  expect(bytes <= kMaxArgumentBytes, "a kernel's parameters are too large");
}

void validate(const Family& family, const StoredFunction& function) {
  const std::size_t arguments = function.parameters.size();
  expect(family.arguments.size() == arguments && family.results.size() == function.results.size(),
         "a variant does not fit its function");
  for (const Family::Result& result : family.results) {
    expect(!result.in_place || is_below(*result.in_place, arguments),
           "a result overwrites an argument that does not exist");
  }
  for (const plan::Symbol& symbol : family.symbols) {
    expect(is_below(symbol.argument, arguments) && !family.arguments[symbol.argument].by_value &&
               is_below(symbol.axis, function.parameters[symbol.argument].shape.size()),
           "a symbol is read from an axis that does not exist");
  }
  for (const plan::Guard& guard : family.guards) {
    check_formula(guard.value, family.symbols.size());
  }
  for (const Variant& variant : family.variants) {
    for (const int guard : variant.guards) {
      expect(is_below(guard, family.guards.size()), "a variant has a guard that does not exist");
    }
  }
}

void validate(const StoredPlan& stored, const Family& family, const StoredFunction& function) {
  const plan::Plan& plan = stored.plan;
  if (plan.version > plan::kVersion) {
    throw Unreadable(fmt::format("it has a plan of version {}", plan.version),
                     Unreadable::Cause::newer);
  }
  const auto has_type = [&](const auto& planned, const StoredFunction::Tensor& declared) {
    check_formulas(planned.shape, plan.symbols.size());
    return planned.dtype == declared.dtype && planned.shape.size() == declared.shape.size();
  };
  expect(plan.version == plan::kVersion &&
             std::ranges::equal(plan.symbols, family.symbols, is_same_symbol) &&
             std::ranges::equal(plan.arguments, function.parameters, has_type) &&
             std::ranges::equal(plan.results, function.results, has_type) &&
             std::ranges::equal(plan.arguments, family.arguments, {}, &plan::Argument::by_value,
                                &Family::Argument::by_value) &&
             std::ranges::equal(plan.results, family.results, {}, &plan::Result::in_place,
                                &Family::Result::in_place),
         "a plan does not fit its function");
  check_formula(plan.workspace_bytes, plan.symbols.size());
  for (const plan::Launch& launch : plan.launches) {
    check_launch(launch, stored);
  }
}

}  // namespace kiln::bundle
