#include "jit/tuning/variant_request.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/log.hpp"
#include "cache/key.hpp"
#include "jit/kernel_cache.hpp"

namespace kiln::detail {
namespace {

// Sizes need not show in a kernel's source, yet they decide which schedule is best.
std::string sizes_served(const plan::Plan& plan) {
  std::string text;
  const auto add = [&](const Formula& formula) {
    for (const Formula::Step& step : formula.steps) {
      text += fmt::format("{}:{} ", static_cast<int>(step.op), step.operand);
    }
    text += ',';
  };
  for (const plan::Argument& argument : plan.arguments) {
    std::ranges::for_each(argument.shape, add);
    text += ';';
  }
  for (const plan::Guard& guard : plan.guards) {
    add(guard.value);
    text += fmt::format("{}..{};", guard.min, guard.max);
  }
  return text;
}

}  // namespace

codegen::Program VariantRequest::lower(Chosen chosen) const {
  codegen::LowerOptions forced = options;
  forced.chosen = std::move(chosen);
  return codegen::lower(graph, call, device.target(), forced);
}

codegen::Program VariantRequest::lower_tuned() const {
  codegen::Program program = lower();
  if (program.choices.empty()) {
    return program;
  }
  const TuningStore store = TuningStore::from_environment();
  if (!store.exists()) {
    return program;
  }
  const TuningSubject wanted = subject(program);
  const std::optional<TuningRecord> record = store.read(wanted);
  if (!record) {
    return program;
  }
  const bool is_as_checked =
      take_winners(program, *record, device.target(), options.fast_math,
                   [this](Chosen chosen) { return lower(std::move(chosen)); });
  const std::string note = fmt::format(
      is_as_checked ? fmt::runtime("tuned: as stored in {}")
                    : fmt::runtime("not tuned: the winners in {} make other kernels for this call"),
      store.path_of(wanted));
  logging::info("{} is {}", graph.name, note);
  if (options.explain) {
    program.explanation += note + '\n';
  }
  return program;
}

TuningSubject VariantRequest::subject(const codegen::Program& untuned) const {
  Compiler* compiler = installed_compiler(device.target(), kiln::options());
  return {.card = device.description(),
          .compiler = compiler != nullptr ? compiler->identity() : "a server's",
          .default_source = fingerprint(untuned)};
}

bool take_winners(codegen::Program& program, const TuningRecord& record, const Target& target,
                  bool fast_math, const std::function<codegen::Program(Chosen)>& lower) {
  Chosen winners;
  for (const TuningRecord::Choice& choice : record.choices) {
    winners.push_back(choice.winner);
  }
  codegen::Program other = lower(std::move(winners));
  const bool is_as_checked = fingerprint_of(other, target, fast_math) == record.winner_source;
  if (is_as_checked) {
    std::swap(program, other);
  }
  // Both lowerings decided this, so it holds only within the guards of both. Otherwise the schedule
  // of a call would depend on which calls came before it.
  std::ranges::copy(other.plan.guards, std::back_inserter(program.plan.guards));
  return is_as_checked;
}

std::string fingerprint_of(const codegen::Program& program, const Target& target, bool fast_math) {
  const std::string identity = target.identity();
  const std::string sizes = sizes_served(program.plan);
  std::vector<std::string_view> parts = {identity, fast_math ? "fast" : "exact", sizes};
  for (const codegen::KernelSource& kernel : program.kernels) {
    parts.emplace_back(kernel.text);
  }
  return cache::Key::of(parts).hex();
}

}  // namespace kiln::detail
