#include "tools/command/inputs.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <list>

#include "base/elements.hpp"
#include "base/parse_number.hpp"
#include "runtime/io/npy.hpp"
#include "runtime/io/safetensors.hpp"
#include "tools/command/outputs.hpp"
#include "tools/command/program.hpp"
#include "tools/command/random_inputs.hpp"

namespace kiln::command {
namespace {

Argument number_argument(Scalar value) {
  if (is_float(value.dtype)) {
    return value.to_double();
  }
  return value.dtype == boolean ? Argument(value.bits != 0) : value.to_integer();
}

/// Finds the arguments that the command line gives.
class GivenArguments {
 public:
  GivenArguments(const Options& options, const Device& device, DimensionSizes& sizes)
      : values_(options.values), device_(device), sizes_(sizes) {
    for (const std::string& path : options.input_files) {
      files_.emplace_back(path);
    }
  }

  std::optional<Argument> find(const ir::Node& parameter) {
    const std::string& name = parameter_name(parameter);
    if (const auto value = values_.find(name); value != values_.end()) {
      return from_value(parameter, value->second);
    }
    const auto has_name = [&](const auto& file) { return file.entries().contains(name); };
    const auto file = std::ranges::find_if(files_, has_name);
    if (file == files_.end()) {
      return std::nullopt;
    }
    if (const auto other = std::find_if(std::next(file), files_.end(), has_name);
        other != files_.end()) {
      fail(ErrorKind::argument, "'{}' is in both {} and {}", name, file->name(), other->name());
    }
    return from_safetensors(parameter, *file, name);
  }

  /// What --inputs offered, for the message about a missing argument.
  std::string offers() const {
    std::string text;
    for (const io::SafetensorsFile& file : files_) {
      text += fmt::format("\n{} holds {}", file.name(), io::list_names(file.entries()));
    }
    return text;
  }

 private:
  Argument from_value(const ir::Node& parameter, const std::string& value) {
    const std::string& name = parameter_name(parameter);
    if (std::optional<Argument> number = parse_argument(value, parameter.dtype)) {
      if (parameter.rank() > 0) {
        fail(ErrorKind::argument, "{}={}: expected a file that holds {}, but this is a number",
             name, value, ir::type_of(parameter));
      }
      return *std::move(number);
    }
    if (is_safetensors(value)) {
      const io::SafetensorsFile file(value);
      if (file.entries().size() != 1 && !file.entries().contains(name)) {
        fail(ErrorKind::argument, "{}: expected one tensor, or one named '{}', but it holds {}",
             value, name, io::list_names(file.entries()));
      }
      return from_safetensors(parameter, file,
                              file.entries().size() == 1 ? file.entries().begin()->first : name);
    }
    std::error_code ignored;
    if (parameter.rank() == 0 && !std::filesystem::exists(value, ignored)) {
      fail(ErrorKind::argument, "{}={}: expected a number, such as 3, -0.5 or 1e-6, or a file",
           name, value);
    }
    return from_array(parameter, io::read_npy(value, parameter.dtype), value);
  }

  Argument from_safetensors(const ir::Node& parameter, const io::SafetensorsFile& file,
                            const std::string& name) {
    const std::string source = fmt::format("{}, tensor '{}'", file.name(), io::excerpt(name));
    return from_array(parameter, io::conform(file.read(name), parameter.dtype, source), source);
  }

  Argument from_array(const ir::Node& parameter, io::Array array, const std::string& source) {
    sizes_.match(parameter, array.shape, source);
    return std::move(array).to_tensor(device_);
  }

  const std::map<std::string, std::string>& values_;
  Device device_;
  DimensionSizes& sizes_;
  std::list<io::SafetensorsFile> files_;
};

void check_names(const ir::Graph& graph, const Options& options) {
  std::map<std::string, std::string> unknown = options.values;
  for (const ir::NodePtr& input : graph.inputs) {
    unknown.erase(parameter_name(*input));
  }
  if (!unknown.empty()) {
    const auto& [name, value] = *unknown.begin();
    const std::vector<std::string> dimensions = dimension_names(graph);
    if (std::ranges::find(dimensions, name) != dimensions.end()) {
      fail(ErrorKind::argument, "{0}={1}: '{0}' is a dimension, so write --dim {0}={1}", name,
           value);
    }
    fail(ErrorKind::argument, "{0}={1}: there is no parameter '{0}' in {2}", name, value,
         signature_of(graph));
  }
}

Argument drawn_argument(io::Array array, const Device& device) {
  if (array.shape.empty()) {
    return number_argument(load_element(array.dtype, array.bytes.data(), 0));
  }
  return std::move(array).to_tensor(device);
}

}  // namespace

std::optional<Argument> parse_argument(std::string_view text, DType dtype) {
  if (text == "True" || text == "true") {
    return true;
  }
  if (text == "False" || text == "false") {
    return false;
  }
  if (text.starts_with('+') && !text.starts_with("+-")) {
    text.remove_prefix(1);
  }
  if (!is_float(dtype)) {
    if (const auto number = parse_number<std::int64_t>(text)) {
      return dtype == boolean && (*number == 0 || *number == 1) ? Argument(*number == 1) : *number;
    }
    if (const auto number = parse_number<std::uint64_t>(text)) {
      return *number;
    }
  }
  return parse_number<double>(text);
}

Device chosen_device(const Options& options) {
  return options.device ? Device(*options.device) : Device::best();
}

std::vector<Argument> gather_arguments(const ir::Graph& graph, const Options& options,
                                       const Device& device) {
  check_names(graph, options);
  DimensionSizes sizes(graph, options.dimensions);
  GivenArguments given(options, device, sizes);
  std::vector<std::optional<Argument>> found;
  found.reserve(graph.inputs.size());
  for (const ir::NodePtr& input : graph.inputs) {
    found.push_back(given.find(*input));
    if (!found.back() && !options.random) {
      fail(ErrorKind::argument, "{0} needs '{1}': add {1}={2}, or --random to draw it{3}",
           signature_of(graph), parameter_name(*input), input->rank() == 0 ? "NUMBER" : "X.npy",
           given.offers());
    }
  }

  // Drawing comes last, since the given arguments settle sizes.
  const RandomInputs random(graph, sizes, options.seed);
  std::vector<Argument> arguments;
  for (std::size_t i = 0; i < found.size(); ++i) {
    const std::optional<Argument>& argument = found[i];
    arguments.push_back(argument ? *argument
                                 : drawn_argument(random.draw(*graph.inputs[i]), device));
  }
  return arguments;
}

}  // namespace kiln::command
