// From C++ expressions to a program.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "jit/program.hpp"

namespace kiln::detail {

/// The parameters that a lambda is traced with for `arguments`.
std::vector<ir::NodePtr> parameters_for(const std::string& function,
                                        std::span<const Argument> arguments,
                                        std::span<const JitOptions::Dynamic> dynamic);

/// The program that computes `results`. Each tensor that they were built from becomes an input
/// after `parameters`, and the graph keeps no reference to it.
Program make_program(std::string name, std::vector<ir::NodePtr> parameters,
                     std::span<const Expr> results);

}  // namespace kiln::detail
