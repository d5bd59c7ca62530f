#include "codegen/program/program_builder.hpp"

#include <algorithm>
#include <utility>

#include "base/arithmetic.hpp"
#include "base/dtype.hpp"
#include "codegen/gpu_source/printer.hpp"
#include "codegen/llvm_source/printer.hpp"
#include "codegen/program/workspace.hpp"

namespace kiln::codegen {

using ir::Index;
using Source = plan::Parameter::Source;

ProgramBuilder::ProgramBuilder(const Target& target, const LowerOptions& options, bool any_size)
    : target_(target), options_(options), assumptions_(symbols_, any_size) {}

int ProgramBuilder::add_tensor(Tensor tensor) {
  tensors_.push_back(std::move(tensor));
  return static_cast<int>(tensors_.size()) - 1;
}

int ProgramBuilder::add_temporary(DType dtype, const Index& size) {
  return add_tensor({.dtype = dtype, .span = size});
}

int ProgramBuilder::source_number(KernelSource source) {
  const std::size_t hash = std::hash<std::string>()(source.text);
  const auto [first, last] = sources_by_hash_.equal_range(hash);
  for (auto entry = first; entry != last; ++entry) {
    if (program_.kernels[entry->second].text == source.text) {
      return entry->second;
    }
  }
  program_.kernels.push_back(std::move(source));
  return sources_by_hash_.emplace(hash, program_.kernels.size() - 1)->second;
}

void ProgramBuilder::describe_next(std::string operations) {
  operations_ = std::move(operations);
  operations_counted_ = false;
}

void ProgramBuilder::emulate(const std::function<void()>& schedule) {
  const Target own = std::exchange(target_, emulator_for_cpu());
  is_emulating_ = true;
  schedule();
  is_emulating_ = false;
  target_ = own;
}

void ProgramBuilder::add_launch(Launch launch) {
  plan::Launch planned = {.cluster = launch.kernel.cluster,
                          .dynamic_shared_bytes = launch.kernel.dynamic_shared_bytes,
                          .starts_early = launch.kernel.starts_early};
  for (const Parameter& parameter : launch.kernel.parameters) {
    const int bytes =
        parameter.is_tensor_map ? plan::TensorMap::kBytes : dtype_bytes(parameter.dtype);
    const int alignment = parameter.is_tensor_map ? plan::TensorMap::kBytes / 2 : bytes;
    const auto offset = static_cast<int>(round_up(planned.argument_bytes, alignment));
    planned.parameters.push_back({.offset = offset, .bytes = bytes});
    planned.argument_bytes = offset + bytes;
  }
  KernelSource source = {.entry = launch.kernel.name,
                         .text = target_.is_gpu() ? print_gpu_source(launch.kernel, target_)
                                                  : print_llvm_source(launch.kernel, target_),
                         .emulated = is_emulating_};
  add_launch(std::move(launch), std::move(planned), std::move(source));
}

void ProgramBuilder::add_launch(Launch launch, plan::Launch planned, KernelSource source) {
  launch.work.computes = operations_;
  launch.work.schedule = launch.schedule;
  if (operations_counted_) {
    launch.work.operations = {};
    launch.work.multiplies.reset();
  }
  operations_counted_ |= !launch.work.operations.steps.empty();
  planned.kernel = source_number(std::move(source));
  planned.blocks = symbols_.formula(launch.blocks);
  planned.threads = symbols_.formula(launch.threads);
  planned.work = std::move(launch.work);
  if (planned.argument_bytes > target_.argument_bytes) {
    fail(ErrorKind::argument,
         "a kernel needs {} bytes of arguments and {} allows {}; use fewer named dimensions or "
         "strided inputs",
         planned.argument_bytes, target_.name, target_.argument_bytes);
  }
  if (options_.explain) {
    program_.explanation += fmt::format(
        "launch {}: {}\n  computes  {}\n  schedule  {}\n  grid      {} blocks of {} threads\n",
        launches_.size() + 1, launch.kernel.name, operations_, launch.schedule,
        symbols_.revealed(launch.blocks).to_string(),
        symbols_.revealed(launch.threads).to_string());
  }
  launches_.push_back({std::move(planned), std::move(launch.bindings)});
}

void ProgramBuilder::bind(const Binding& binding, const std::vector<Index>& offsets,
                          plan::Parameter& parameter) const {
  switch (binding.kind) {
    case Binding::Kind::tensor:
      parameter.source = tensors_[binding.number].source;
      parameter.number = tensors_[binding.number].number;
      if (parameter.source == Source::temporary) {
        parameter.formula = symbols_.formula(offsets[binding.number]);
      }
      return;
    case Binding::Kind::by_value:
      parameter.source = Source::argument;
      parameter.number = binding.number;
      return;
    case Binding::Kind::converted:
      parameter.source = Source::converted;
      parameter.number = binding.number;
      return;
    case Binding::Kind::index:
      parameter.source = Source::formula;
      parameter.formula = symbols_.formula(binding.index);
      return;
    case Binding::Kind::fault_record:
      parameter.source = Source::fault_record;
      return;
  }
}

plan::TensorMap ProgramBuilder::recipe(const TensorMap& map, int tensor,
                                       const plan::Parameter& base) const {
  const int bytes = dtype_bytes(tensors_[tensor].dtype);
  const auto in_bytes = [&](const Index& elements) { return symbols_.formula(elements * bytes); };
  plan::TensorMap recipe = {.base = base,
                            .start = in_bytes(map.start),
                            .element_bytes = bytes,
                            .box = map.box,
                            .gaps = map.gaps};
  std::ranges::transform(map.sizes, recipe.sizes.begin(),
                         [&](const Index& size) { return symbols_.formula(size); });
  std::ranges::transform(map.strides, recipe.strides.begin(), in_bytes);
  return recipe;
}

std::size_t ProgramBuilder::choose(Choice choice) {
  const std::size_t number = program_.choices.size();
  const std::vector<std::string>& names =
      program_.choices.emplace_back(std::move(choice)).candidates;
  const auto found = number < options_.chosen.size()
                         ? std::ranges::find(names, options_.chosen[number])
                         : names.end();
  return found == names.end() ? 0 : found - names.begin();
}

void ProgramBuilder::explain_guards() {
  for (const Assumptions::Guard& guard : assumptions_.guards()) {
    const auto [min, max] = guard.range;
    program_.explanation += fmt::format(
        "guard: {}{}{}\n", min == ir::Range().min ? "" : fmt::format("{} <= ", min),
        guard.value.to_string(), max == ir::Range().max ? "" : fmt::format(" <= {}", max));
  }
}

Program ProgramBuilder::finish() && {
  std::vector<Temporary> temporaries(tensors_.size());
  for (int number = 0; number < std::ssize(launches_); ++number) {
    for (const Binding& binding : launches_[number].bindings) {
      if (binding.kind == Binding::Kind::tensor &&
          tensors_[binding.number].source == Source::temporary) {
        const Tensor& tensor = tensors_[binding.number];
        Temporary& temporary = temporaries[binding.number];
        temporary.bytes = symbols_.revealed(tensor.span) * dtype_bytes(tensor.dtype);
        temporary.first_launch = std::min(temporary.first_launch, number);
        temporary.last_launch = number;
      }
    }
  }
  const Workspace workspace = plan_workspace(temporaries);

  plan::Plan& plan = program_.plan;
  plan.symbols = symbols_.declared();
  plan.workspace_bytes = symbols_.formula(workspace.bytes);
  for (auto& [launch, bindings] : launches_) {
    std::vector<plan::Parameter> parameters = std::exchange(launch.parameters, {});
    for (std::size_t number = 0; number < bindings.size(); ++number) {
      const Binding& binding = bindings[number];
      bind(binding, workspace.offsets, parameters[number]);
      if (binding.map) {
        launch.tensor_maps.push_back(recipe(*binding.map, binding.number, parameters[number]));
      } else {
        launch.parameters.push_back(std::move(parameters[number]));
      }
    }
    plan.launches.push_back(std::move(launch));
  }
  for (const Assumptions::Guard& guard : assumptions_.guards()) {
    plan.guards.push_back({symbols_.formula(guard.value), guard.range.min, guard.range.max});
  }
  if (options_.explain) {
    program_.explanation += fmt::format("workspace: {} bytes\n", workspace.bytes.to_string());
    explain_guards();
  }
  return std::move(program_);
}

}  // namespace kiln::codegen
