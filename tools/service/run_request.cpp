#include "tools/service/run_request.hpp"

#include <set>

#include "base/byte_size.hpp"
#include "tools/command/inputs.hpp"
#include "tools/command/outputs.hpp"
#include "tools/command/program.hpp"
#include "tools/service/refusal.hpp"
#include "tools/service/settings.hpp"

namespace kiln::service {
namespace {

/// Aligned as the device's allocations are. It is never read.
constexpr std::uintptr_t kOutlineAddress = 256;

void refuse_strangers(const std::map<std::string, std::string>& given, std::string_view prefix,
                      const std::set<std::string>& known, std::string_view what) {
  for (const auto& [name, value] : given) {
    if (!known.contains(name)) {
      refuse(kBadRequest, "{0}{1}: there is no '{1}' among {2}", prefix, io::excerpt(name), what);
    }
  }
}

}  // namespace

RunRequest::RunRequest(Fields& fields)
    : fast_math_(fields.take_flag("fast_math")),
      numbers_(fields.take_family("arg.")),
      used_(fields.take_family("use.")),
      kept_(fields.take_family("keep.")) {
  http::Field program = fields.take_required("program");
  if (program.value.size() > kMaxProgramText) {
    refuse(kTooLarge, "a program may have at most {}", format_byte_size(kMaxProgramText));
  }
  program_ = {.text = std::move(program.value),
              .file = plain_file_name(program.file, "program.kiln"),
              .function = fields.take_text("function")};
  if (std::optional<http::Field> inputs = fields.take("inputs")) {
    inputs_.emplace("inputs", std::move(inputs->value));
  }
  fields.refuse_leftovers();
  std::set<std::string> names;
  for (const auto& [result, name] : kept_) {
    Residents::check_name(name);
    if (!names.insert(name).second) {
      refuse(kBadRequest, "two results are to be kept as '{}'", name);
    }
  }
}

void RunRequest::match(const ir::Graph& graph) {
  std::set<std::string> parameters;
  for (const ir::NodePtr& input : graph.inputs) {
    parameters.insert(command::parameter_name(*input));
  }
  std::set<std::string> results;
  for (std::size_t i = 0; i < graph.outputs.size(); ++i) {
    results.insert(command::result_name(i));
  }
  const std::string of_program = "the parameters of " + command::signature_of(graph);
  refuse_strangers(numbers_, "arg.", parameters, of_program);
  refuse_strangers(used_, "use.", parameters, of_program);
  refuse_strangers(kept_, "keep.", results,
                   fmt::format("the {} results, which start from out0", results.size()));
  for (const ir::NodePtr& input : graph.inputs) {
    sources_.push_back(source_for(*input));
  }
  inputs_.reset();
}

RunRequest::Source RunRequest::source_for(const ir::Node& parameter) const {
  const std::string& name = command::parameter_name(parameter);
  const bool is_sent = inputs_ && inputs_->entries().contains(name);
  if (numbers_.count(name) + used_.count(name) + (is_sent ? 1 : 0) > 1) {
    refuse(kBadRequest, "'{}' is given in more than one way", name);
  }
  if (const auto text = numbers_.find(name); text != numbers_.end()) {
    std::optional<Argument> number = command::parse_argument(text->second, parameter.dtype);
    if (!number) {
      refuse(kBadRequest, "expected arg.{} to be a number, but found '{}'", name,
             io::excerpt(text->second));
    }
    return {.parameter = name, .number = std::move(number)};
  }
  if (is_sent) {
    return {.parameter = name,
            .array = io::conform(inputs_->read(name), parameter.dtype,
                                 fmt::format("inputs, tensor '{}'", name))};
  }
  return {.parameter = name, .resident = used_.contains(name) ? used_.at(name) : name};
}

Argument RunRequest::number_or_resident(const Source& source, const Residents& residents) {
  if (source.number) {
    return *source.number;
  }
  const std::optional<Tensor> tensor = residents.find(source.resident);
  if (!tensor) {
    refuse(kBadRequest,
           "'{0}' is not in inputs, there is no arg.{0}, and no tensor named '{1}' is resident",
           source.parameter, io::excerpt(source.resident));
  }
  return *tensor;
}

std::vector<Argument> RunRequest::outline(const Device& device, const Residents& residents) const {
  std::vector<Argument> arguments;
  for (const Source& source : sources_) {
    Argument argument = source.array
                            ? Tensor::borrow(reinterpret_cast<void*>(kOutlineAddress),
                                             source.array->shape, source.array->dtype, device)
                            : number_or_resident(source, residents);
    arguments.push_back(std::move(argument));
  }
  return arguments;
}

std::vector<Argument> RunRequest::upload(const Device& device, const Residents& residents) {
  std::vector<Argument> arguments;
  for (Source& source : sources_) {
    arguments.push_back(source.array ? std::move(*source.array).to_tensor(device)
                                     : number_or_resident(source, residents));
  }
  return arguments;
}

std::optional<std::string> RunRequest::kept_as(std::size_t number) const {
  const auto found = kept_.find(command::result_name(number));
  return found != kept_.end() ? std::optional(found->second) : std::nullopt;
}

}  // namespace kiln::service
