#include "jit/tuning/tuner.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/log.hpp"
#include "codegen/matmul/schedule.hpp"
#include "jit/kernel_cache.hpp"
#include "jit/tuning/race.hpp"

namespace kiln::detail {
namespace {

// A model repeats its layers. Together they are tuned once, and their gain stands out of the noise.
std::vector<std::vector<std::size_t>> group_alike(std::span<const codegen::Choice> choices) {
  std::vector<std::vector<std::size_t>> groups;
  for (std::size_t i = 0; i < choices.size(); ++i) {
    const auto found = std::ranges::find_if(groups, [&](const std::vector<std::size_t>& group) {
      const codegen::Choice& first = choices[group.front()];
      return first.problem == choices[i].problem && first.candidates == choices[i].candidates;
    });
    (found == groups.end() ? groups.emplace_back() : *found).push_back(i);
  }
  return groups;
}

// The schedules that have least in common with the likely ones.
Chosen independent_candidates(std::span<const codegen::Choice> choices) {
  Chosen chosen;
  for (const codegen::Choice& choice : choices) {
    const auto plain = std::ranges::find(choice.candidates, codegen::kPlainMatmul);
    chosen.push_back(plain != choice.candidates.end() ? *plain : choice.candidates.back());
  }
  return chosen;
}

}  // namespace

Tuner::Tuner(VariantRequest request, TuneOptions options)
    : request_(std::move(request)), options_(std::move(options)) {
  if (options_.candidates < 1) {
    fail(ErrorKind::argument, "tuning needs at least 1 candidate, but was asked for {}",
         options_.candidates);
  }
}

Tuning Tuner::run(const Arguments& arguments, std::span<const TensorType> result_types) {
  const codegen::Program untuned = request_.lower();
  if (untuned.choices.empty()) {
    return {};
  }
  const TuningStore store = TuningStore::from_environment();
  store.require_writable();
  for (const codegen::Choice& choice : untuned.choices) {
    winners_.push_back(choice.candidates.front());
  }

  report("computing the reference");
  request_.device.synchronize();
  const Stream stream(runtime::Access::wrap(request_.device));
  const ScratchCall& scratch = scratch_.emplace(request_, arguments, result_types, stream);
  check_.emplace(request_.graph, scratch, *load(lower(independent_candidates(untuned.choices))));

  Tuning tuning;
  const std::vector<Alike> groups = group_alike(untuned.choices);
  for (const Alike& alike : groups) {
    const codegen::Choice& choice = untuned.choices[alike.front()];
    report(fmt::format("problem {} of {}: {}", tuning.problems.size() + 1, groups.size(),
                       choice.problem));
    tuning.problems.push_back(tune_problem(choice, alike));
  }
  tuning.file = store_winners(store, untuned);
  return tuning;
}

Tuning::Problem Tuner::tune_problem(const codegen::Choice& choice, const Alike& alike) {
  const std::size_t count = std::min<std::size_t>(options_.candidates, choice.candidates.size());
  report(fmt::format("  compiling {} of {} candidates", count, choice.candidates.size()));
  std::vector<Contender> contenders(count);
  for (std::size_t i = 0; i < count; ++i) {
    contenders[i].chosen = winners_;
    for (const std::size_t number : alike) {
      contenders[i].chosen[number] = choice.candidates[i];
    }
    contenders[i].program = lower(contenders[i].chosen);
  }
  compile_together(contenders);

  Tuning::Problem problem = {.description = choice.problem};
  for (std::size_t i = 0; i < count; ++i) {
    report(fmt::format("  checking {} of {}: {}", i + 1, count, choice.candidates[i]));
    const std::string rejection = admit(contenders[i]);
    problem.candidates.push_back({.name = choice.candidates[i], .rejection = rejection});
    if (!rejection.empty()) {
      report("    rejected: " + rejection);
    }
  }
  pick_winner(contenders, problem);
  winners_ = contenders[problem.winner].chosen;
  return problem;
}

std::unique_ptr<Executable> Tuner::load(const codegen::Program& program) const {
  return std::make_unique<Executable>(
      program.plan, load_kernels(request_.device, program.kernels, request_.options.fast_math),
      request_.device);
}

void Tuner::compile_together(std::span<const Contender> contenders) const {
  std::vector<codegen::KernelSource> sources;
  for (const Contender& contender : contenders) {
    for (const codegen::KernelSource& kernel : contender.program.kernels) {
      if (std::ranges::count(sources, kernel.text, &codegen::KernelSource::text) == 0) {
        sources.push_back(kernel);
      }
    }
  }
  try {
    load_kernels(request_.device, sources, request_.options.fast_math);
  } catch (const Error& error) {
    // Loading each by itself will find the one at fault.
    logging::info("a candidate failed to compile or load: {}", error.what());
  }
}

std::string Tuner::admit(Contender& contender) const {
  std::unique_ptr<Executable> executable;
  try {
    executable = load(contender.program);
  } catch (const Error& error) {
    return error.what();
  }
  std::string fault = check_->find_fault(*executable);
  if (fault.empty()) {
    contender.executable = std::move(executable);
  }
  return fault;
}

void Tuner::pick_winner(std::span<const Contender> contenders, Tuning::Problem& problem) {
  std::vector<std::size_t> admitted;
  for (std::size_t i = 0; i < contenders.size(); ++i) {
    if (contenders[i].executable != nullptr) {
      admitted.push_back(i);
    }
  }
  const Tuning::Candidate& first = problem.candidates.front();
  if (admitted.empty()) {
    fail(ErrorKind::fault,
         "{}: nothing was stored, as every candidate for the {} was rejected; the default, because "
         "{}",
         request_.graph.name, problem.description, first.rejection);
  }
  if (!first.rejection.empty()) {
    logging::warn("{}: the default schedule for the {} was rejected: {}", request_.graph.name,
                  problem.description, first.rejection);
  }
  report(fmt::format("  timing {}", admitted.size()));
  const RaceResult result =
      race(admitted.size(), [&](std::size_t i) { return seconds_of(contenders[admitted[i]]); });
  for (std::size_t i = 0; i < admitted.size(); ++i) {
    problem.candidates[admitted[i]].seconds = result.seconds[i];
  }
  problem.winner = admitted[result.winner];
  for (const std::size_t i : admitted) {
    report(fmt::format("  {} {:10.2f} us  {}", i == problem.winner ? '*' : ' ',
                       problem.candidates[i].seconds * 1e6, problem.candidates[i].name));
  }
}

double Tuner::seconds_of(const Contender& contender) {
  if (!stopwatch_) {
    stopwatch_.emplace(*scratch_, *contender.executable);
  }
  return stopwatch_->seconds_per_call(*contender.executable);
}

// Defaults that won are stored too, which replaces an earlier result.
std::string Tuner::store_winners(const TuningStore& store, const codegen::Program& untuned) const {
  TuningRecord record = {.subject = request_.subject(untuned),
                         .function = request_.graph.name,
                         .winner_source = request_.fingerprint(request_.lower(winners_)),
                         .target = request_.device.target().name,
                         .processors = request_.device.target().processors};
  for (std::size_t i = 0; i < winners_.size(); ++i) {
    record.choices.push_back({.problem = untuned.choices[i].problem, .winner = winners_[i]});
  }
  store.write(record);
  return store.path_of(record.subject);
}

void Tuner::report(const std::string& line) const {
  if (options_.progress) {
    options_.progress(line);
  }
}

}  // namespace kiln::detail
