// Holding a call against its program, with errors that say what does not fit.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "jit/program.hpp"

namespace kiln::detail {

/// "argument 0 ('x')".
std::string describe_parameter(std::span<const ir::NodePtr> parameters, std::size_t index);

/// Throws unless `expected` arguments were given to `function`.
void check_count(const std::string& function, std::size_t expected, std::size_t given);

/// The named dimensions' sizes. Throws, saying which and why, unless the arguments fit.
Dimensions check_arguments(const std::string& function, std::span<const ir::NodePtr> parameters,
                           std::span<const Argument> arguments);

/// The one device that the tensors are on, if there is a tensor.
std::optional<Device> device_of(const Program& program, std::span<const Argument> arguments);

/// Throws, showing the place in the text if there is one, unless the sizes make sense of the graph.
void check_requirements(const Program& program, const Dimensions& dimensions);

/// Throws unless the arguments fit, and their sizes meet the graph's requirements.
std::vector<TensorType> infer_results(const Program& program, std::span<const Argument> arguments);

/// Throws unless `results` are dense, of `types`, and on `device`.
void check_results(const std::string& function, std::span<const TensorType> types,
                   std::span<const Tensor> results, const Device& device);

}  // namespace kiln::detail
