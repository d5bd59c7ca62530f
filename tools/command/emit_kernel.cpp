// `kiln emit` for a file of the user's own kernels.
#include <fmt/format.h>

#include "base/error.hpp"
#include "jit/custom/image.hpp"
#include "jit/custom/signature.hpp"
#include "tools/command/program.hpp"
#include "tools/command/subcommands.hpp"

namespace kiln::command {
namespace {

/// Each kernel with what it takes, as the compiler sees it.
void show_signatures(const custom::Source& source, const Target& target, Report& report) {
  std::vector<std::string> names = {source.name};
  if (source.name.empty()) {
    names = custom::plain_kernels(source);
  }
  if (names.empty()) {
    fail(ErrorKind::argument,
         "{0}: no kernel was found that is not a template; name one, as in '{0}:scale<float>'",
         source.path);
  }
  report.json["signatures"] = Json::array();
  for (const std::string& name : names) {
    const auto image = custom::build_image(custom::choose_kernel(source, name, {}), target);
    report.text += fmt::format("{}{}\n", name, custom::describe_parameters(image->parameters));
    Json parameters = Json::array();
    for (const KernelParameter& parameter : image->parameters) {
      parameters.push_back({{"name", parameter.name}, {"type", parameter.type_name()}});
    }
    report.json["signatures"].push_back(
        {{"name", name}, {"entry", image->entry}, {"parameters", parameters}});
  }
  report.json["kernels"] = names.size();
  report.json["text"] = report.text;
}

}  // namespace

Report emit_kernel(const Options& options) {
  const auto [file, name] = split_program_word(options.program);
  if (options.stage == "ir" || !options.dimensions.empty()) {
    fail(ErrorKind::argument, "{}: {} is for .kiln programs, and this is a kernel's source", file,
         options.stage == "ir" ? "--stage ir" : "--dim");
  }
  const Target target = custom::kernel_target(options.target);
  custom::Source source = custom::read_source(file, kernel_options(options));
  if (!name.empty()) {
    source = custom::choose_kernel(std::move(source), name, {});
  }
  Report report = {
      .json = {{"function", name}, {"target", target.full_name()}, {"stage", options.stage}}};
  if (options.stage == "plan") {
    show_signatures(source, target, report);
    return report;
  }
  report.text = options.stage == "asm" ? custom::assembly_of(source, target)
                                       : custom::translation_unit(source, target).text;
  report.json["sources"] = Json::array({{{"entry", name}, {"text", report.text}}});
  return report;
}

}  // namespace kiln::command
