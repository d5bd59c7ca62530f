#include "tools/command/program.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/limits.hpp"
#include "base/shape.hpp"
#include "jit/bundle/bundle_state.hpp"
#include "jit/from_graph.hpp"
#include "runtime/io/array.hpp"

namespace kiln::command {

std::pair<std::string, std::string> split_program_word(const std::string& word) {
  std::error_code ignored;
  // A kernel's name may have namespaces, so the first colon after the extension is the one.
  const std::size_t last_dot = word.rfind('.');
  const std::size_t colon =
      last_dot == std::string::npos ? word.rfind(':') : word.find(':', last_dot);
  if (colon == std::string::npos || word.find('/', colon) != std::string::npos ||
      std::filesystem::exists(word, ignored)) {
    return {word, ""};
  }
  return {word.substr(0, colon), word.substr(colon + 1)};
}

bool is_kernel_file(const std::string& file) {
  return file.ends_with(".cu") || file.ends_with(".cuh") || file.ends_with(".hip");
}

KernelOptions kernel_options(const Options& options) {
  KernelOptions kernel = {.fast_math = options.fast_math, .checks = options.checks};
  kernel.include_folders.assign(options.include_folders.begin(), options.include_folders.end());
  for (const std::string& define : options.defines) {
    const std::size_t equals = define.find('=');
    kernel.defines[define.substr(0, equals)] =
        equals == std::string::npos ? "1" : define.substr(equals + 1);
  }
  return kernel;
}

detail::Program read_program(const std::string& word) {
  const auto [file, function] = split_program_word(word);
  if (is_kernel_file(file)) {
    fail(ErrorKind::argument,
         "{}: this is a kernel's source, which only `kiln emit` and `kiln compile` take", file);
  }
  return detail::Program::parse({read_file(file, kMaxProgramBytes), file, function});
}

Callable read_callable(const Options& options, const Device& device) {
  const auto callable = [&](const detail::Program& described, const detail::Program& launched) {
    return Callable{described, detail::function_of(launched, {.device = device,
                                                              .fast_math = options.fast_math,
                                                              .checks = options.checks})};
  };
  if (const auto [file, function] = split_program_word(options.program); file.ends_with(".kpack")) {
    if (options.bundle) {
      fail(ErrorKind::argument, "{} is a bundle already, so --bundle has no use", file);
    }
    const detail::Program program = detail::BundleState::of(Bundle::load(file)).program(function);
    return callable(program, program);
  }
  const detail::Program source = read_program(options.program);
  if (!options.bundle) {
    return callable(source, source);
  }
  return callable(source, detail::BundleState::of(Bundle::load(*options.bundle))
                              .program_like(source, options.fast_math));
}

const std::string& parameter_name(const ir::Node& parameter) {
  return std::get<ir::Input>(parameter.op).name;
}

std::string signature_of(const ir::Graph& graph) {
  std::vector<std::string> parameters;
  parameters.reserve(graph.inputs.size());
  for (const ir::NodePtr& input : graph.inputs) {
    parameters.push_back(fmt::format("{}: {}", parameter_name(*input), ir::type_of(*input)));
  }
  return fmt::format("{}({})", graph.name, fmt::join(parameters, ", "));
}

std::vector<std::string> dimension_names(const ir::Graph& graph) {
  std::vector<std::string> names;
  for (const ir::NodePtr& input : graph.inputs) {
    for (const ir::Index& size : input->shape) {
      if (!size.constant() && std::ranges::find(names, size.atom()->name) == names.end()) {
        names.push_back(size.atom()->name);
      }
    }
  }
  return names;
}

DimensionSizes::DimensionSizes(const ir::Graph& graph,
                               const std::map<std::string, std::int64_t>& given)
    : graph_(graph) {
  const std::vector<std::string> names = dimension_names(graph);
  for (const auto& [name, size] : given) {
    if (std::ranges::find(names, name) == names.end()) {
      fail(ErrorKind::argument, "--dim {0}={1}: there is no dimension '{0}' in {2}", name, size,
           signature_of(graph));
    }
    sizes_[name] = {.value = size, .source = "--dim"};
  }
}

void DimensionSizes::match(const ir::Node& parameter, const Shape& shape,
                           const std::string& source) {
  const auto refuse = [&](const std::string& where) {
    fail(ErrorKind::shape, "{}: expected {} for '{}'{}, but it holds {}", source,
         ir::type_of(parameter), parameter_name(parameter), where,
         type_text(parameter.dtype, shape));
  };
  if (shape.size() != parameter.shape.size()) {
    refuse("");
  }
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const ir::Index& expected = parameter.shape[axis];
    if (expected.constant()) {
      if (expected.constant() != shape[axis]) {
        refuse("");
      }
      continue;
    }
    const std::string& name = expected.atom()->name;
    const Size& size = sizes_.try_emplace(name, Size{shape[axis], source}).first->second;
    if (size.value != shape[axis]) {
      refuse(fmt::format(", with {} = {} from {}", name, size.value, size.source));
    }
  }
}

void DimensionSizes::require_all() const {
  std::string flags;
  for (const std::string& name : dimension_names(graph_)) {
    flags += sizes_.contains(name) ? "" : fmt::format(" --dim {}=SIZE", name);
  }
  if (!flags.empty()) {
    fail(ErrorKind::argument, "not every size in {} is known; add{}", signature_of(graph_), flags);
  }
}

Shape DimensionSizes::shape_of(const ir::Node& node) const {
  const auto size_of = [this](const ir::Atom& dimension) {
    return sizes_.at(dimension.name).value;
  };
  Shape shape;
  for (const ir::Index& size : node.shape) {
    shape.push_back(ir::evaluate(size, size_of));
  }
  return shape;
}

}  // namespace kiln::command
