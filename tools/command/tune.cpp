#include "kiln/tune.hpp"

#include <fmt/core.h>

#include <cstdio>

#include "jit/from_graph.hpp"
#include "tools/command/inputs.hpp"
#include "tools/command/program.hpp"
#include "tools/command/subcommands.hpp"

namespace kiln::command {
namespace {

void show_progress(const std::string& line) {
  static_cast<void>(std::fputs((line + '\n').c_str(), stderr));
}

std::string verdict_on(const Tuning::Problem& problem) {
  const Tuning::Candidate& first = problem.candidates.front();
  const Tuning::Candidate& winner = problem.candidates[problem.winner];
  std::string comparison = "the default";
  if (!first.rejection.empty()) {
    comparison = "as the default was rejected";
  } else if (problem.winner != 0) {
    comparison = fmt::format("{:.2f} times as fast as the default", first.seconds / winner.seconds);
  }
  return fmt::format("{}\n  {}\n  {:.2f} us a call, {}\n", problem.description, winner.name,
                     winner.seconds * 1e6, comparison);
}

Json problem_json(const Tuning::Problem& problem) {
  Json candidates = Json::array();
  for (const Tuning::Candidate& candidate : problem.candidates) {
    candidates.push_back(candidate.rejection.empty()
                             ? Json{{"name", candidate.name}, {"seconds", candidate.seconds}}
                             : Json{{"name", candidate.name}, {"rejection", candidate.rejection}});
  }
  return {{"description", problem.description},
          {"winner", problem.candidates[problem.winner].name},
          {"candidates", candidates}};
}

}  // namespace

Report tune(const Options& options) {
  const detail::Program program = read_program(options.program);
  const Device device = chosen_device(options);
  const Function function =
      detail::function_of(program, {.device = device, .fast_math = options.fast_math});
  Options drawing = options;
  drawing.random = true;
  TuneOptions asked = {.progress = show_progress};
  asked.candidates = options.candidates.value_or(asked.candidates);
  const Tuning tuning =
      kiln::tune(function, gather_arguments(program.graph, drawing, device), asked);

  Report report = {.text = fmt::format("{} on {} ({})\n", program.graph.name, device.name(),
                                       device.description()),
                   .json = {{"function", program.graph.name},
                            {"device", device.name()},
                            {"description", device.description()},
                            {"compiled", statistics().compiled},
                            {"problems", Json::array()}}};
  for (const Tuning::Problem& problem : tuning.problems) {
    report.text += verdict_on(problem);
    report.json["problems"].push_back(problem_json(problem));
  }
  if (tuning.problems.empty()) {
    report.text += "nothing to tune: it has only one schedule on this device\n";
  } else {
    report.text += fmt::format("stored in {}\n", tuning.file.string());
    report.json["file"] = tuning.file.string();
  }
  return report;
}

}  // namespace kiln::command
