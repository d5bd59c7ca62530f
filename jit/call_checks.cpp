#include "jit/call_checks.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>

#include "base/error.hpp"
#include "ir/verify.hpp"
#include "jit/bundle/bundled_program.hpp"
#include "ops/program_text.hpp"

namespace kiln::detail {
namespace {

// Goes through a call's arguments in order, binding each named dimension where it first appears.
class ArgumentChecker {
 public:
  ArgumentChecker(const std::string& function, std::span<const ir::NodePtr> parameters,
                  std::span<const Argument> arguments)
      : function_(function), parameters_(parameters), arguments_(arguments) {}

  Dimensions run() && {
    for (index_ = 0; index_ < arguments_.size(); ++index_) {
      if (const Tensor* tensor = JitAccess::tensor(arguments_[index_])) {
        check_tensor(*parameters_[index_], *tensor);
      } else {
        check_number(*parameters_[index_], JitAccess::number(arguments_[index_]));
      }
    }
    return std::move(sizes_);
  }

 private:
  [[noreturn]] void refuse(ErrorKind kind, std::string_view detail = {}) const {
    fail(kind, "{}: {} should be {}, but is {}{}", function_,
         describe_parameter(parameters_, index_), ir::type_of(*parameters_[index_]),
         describe(arguments_[index_]), detail);
  }

  void check_number(const ir::Node& parameter, Scalar number) const {
    if (parameter.rank() != 0) {
      refuse(ErrorKind::shape);
    }
    if (!convert_number(number, parameter.dtype)) {
      refuse(ErrorKind::dtype, ", which does not fit");
    }
  }

  void check_tensor(const ir::Node& parameter, const Tensor& tensor) {
    if (tensor.dtype() != parameter.dtype) {
      refuse(ErrorKind::dtype);
    }
    if (tensor.rank() != parameter.rank()) {
      refuse(ErrorKind::shape);
    }
    for (int axis = 0; axis < tensor.rank(); ++axis) {
      const ir::Index& expected = parameter.shape[axis];
      if (!expected.constant()) {
        bind(expected.atom()->name, tensor.shape()[axis]);
      } else if (expected.constant() != tensor.shape()[axis]) {
        refuse(ErrorKind::shape);
      }
    }
  }

  void bind(const std::string& name, std::int64_t size) {
    const std::int64_t bound = sizes_.try_emplace(name, size).first->second;
    const std::size_t binder = binders_.try_emplace(name, index_).first->second;
    if (bound != size) {
      refuse(ErrorKind::shape,
             fmt::format("; {} is {} in {}", name, bound, describe_parameter(parameters_, binder)));
    }
  }

  const std::string& function_;
  std::span<const ir::NodePtr> parameters_;
  std::span<const Argument> arguments_;
  std::size_t index_ = 0;
  Dimensions sizes_;
  std::map<std::string, std::size_t> binders_;
};

std::string describe(const Dimensions& dimensions) {
  std::vector<std::string> parts;
  for (const auto& [name, size] : dimensions) {
    parts.push_back(fmt::format("{} = {}", name, size));
  }
  return fmt::to_string(fmt::join(parts, ", "));
}

const char* plural(std::size_t count) {
  return count == 1 ? "" : "s";
}

std::int64_t value_at(const ir::Index& index, const Dimensions& dimensions) {
  return ir::evaluate(index, [&](const ir::Atom& symbol) { return dimensions.at(symbol.name); });
}

// A graph knows no places, but the text fails at the right one once its dimensions are numbers.
std::string locate_mistake(const ProgramText& origin, const Dimensions& dimensions) {
  try {
    ops::parse_program(origin.text, origin.file, origin.function, dimensions);
  } catch (const Error& error) {
    return fmt::format("{}\n", error.what());
  }
  return {};
}

}  // namespace

std::string describe_parameter(std::span<const ir::NodePtr> parameters, std::size_t index) {
  return fmt::format("argument {} ('{}')", index, parameters[index]->as<ir::Input>()->name);
}

void check_count(const std::string& function, std::size_t expected, std::size_t given) {
  if (given != expected) {
    fail(ErrorKind::argument, "{} takes {} argument{}, but was given {}", function, expected,
         plural(expected), given);
  }
}

Dimensions check_arguments(const std::string& function, std::span<const ir::NodePtr> parameters,
                           std::span<const Argument> arguments) {
  if (arguments.size() != parameters.size()) {
    std::vector<std::string_view> names;
    for (const ir::NodePtr& parameter : parameters) {
      names.push_back(parameter->as<ir::Input>()->name);
    }
    check_count(fmt::format("{}({})", function, fmt::join(names, ", ")), parameters.size(),
                arguments.size());
  }
  return ArgumentChecker(function, parameters, arguments).run();
}

std::optional<Device> device_of(const Program& program, std::span<const Argument> arguments) {
  const Arguments all = program.complete(arguments);
  const auto label = [&](std::size_t i) {
    return i < arguments.size() ? describe_parameter(program.graph.inputs, i) : "a captured tensor";
  };
  std::optional<Device> device;
  std::size_t first = 0;
  for (std::size_t i = 0; i < all.size(); ++i) {
    const Tensor* tensor = JitAccess::tensor(all[i]);
    if (tensor != nullptr && !device) {
      device = tensor->device();
      first = i;
    } else if (tensor != nullptr && tensor->device() != *device) {
      fail(ErrorKind::argument, "{}: {} is on {}, but {} is on {}", program.graph.name, label(i),
           tensor->device().name(), label(first), device->name());
    }
  }
  return device;
}

void check_requirements(const Program& program, const Dimensions& dimensions) {
  if (dimensions.empty()) {
    return;
  }
  if (program.bundled) {
    return program.bundled->check(dimensions);
  }
  for (const ir::Requirement& requirement : ir::requirements(program.graph)) {
    if (value_at(requirement.non_negative, dimensions) < 0) {
      fail(ErrorKind::shape, "{}{}: {}, with {}",
           program.origin ? locate_mistake(*program.origin, dimensions) : "", program.graph.name,
           requirement.message, describe(dimensions));
    }
  }
}

std::vector<TensorType> infer_results(const Program& program, std::span<const Argument> arguments) {
  const ir::Graph& graph = program.graph;
  const Dimensions dimensions = check_arguments(graph.name, program.parameters(), arguments);
  check_requirements(program, dimensions);
  std::vector<TensorType> types;
  for (const ir::NodePtr& output : graph.outputs) {
    types.push_back({.dtype = output->dtype});
    for (const ir::Index& size : output->shape) {
      types.back().shape.push_back(value_at(size, dimensions));
    }
  }
  return types;
}

void check_results(const std::string& function, std::span<const TensorType> types,
                   std::span<const Tensor> results, const Device& device) {
  if (results.size() != types.size()) {
    fail(ErrorKind::argument, "{} has {} result{}, but was given {}", function, types.size(),
         plural(types.size()), results.size());
  }
  for (std::size_t i = 0; i < types.size(); ++i) {
    const Tensor& result = results[i];
    const TensorType type = {result.dtype(), result.shape()};
    if (type != types[i]) {
      fail(type.dtype != types[i].dtype ? ErrorKind::dtype : ErrorKind::shape,
           "{}: result {} should be {}, but is {}", function, i, describe(types[i]),
           describe(type));
    }
    if (!result.is_dense()) {
      fail(ErrorKind::argument, "{}: result {} must be dense, but {} has strides [{}]", function, i,
           describe(type), fmt::join(result.strides(), ", "));
    }
    if (result.device() != device) {
      fail(ErrorKind::argument, "{}: result {} is on {}, but the call runs on {}", function, i,
           result.device().name(), device.name());
    }
  }
}

}  // namespace kiln::detail
