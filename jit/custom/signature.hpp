// A kernel's real parameters, as its compiler saw them.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "jit/custom/parameter.hpp"
#include "kiln/kernel.hpp"
#include "runtime/device.hpp"

namespace kiln::custom {

/// Finds what prelude/signature.cuh left in `binary`. The parameters have no names yet.
std::vector<KernelParameter> read_signature(const runtime::Binary& binary);

/// Whether a launch can rely on its sizes and alignments, for one that was read from outside.
bool is_possible(const KernelParameter& parameter);

/// Such as "parameter 2 (f32* y)".
std::string describe_parameter(std::span<const KernelParameter> parameters, std::size_t number);

/// Such as "(const f32* x, i32 n)".
std::string describe_parameters(std::span<const KernelParameter> parameters);

/// Whether what the host has `declared` may be passed for the `real` type.
bool stands_for(const KernelParameter& declared, const KernelParameter& real);

/// Throws, naming the parameter, unless the host's `declared` types are the kernel's `real` ones.
void check_signature(std::string_view kernel, std::span<const KernelParameter> declared,
                     std::span<const KernelParameter> real);

}  // namespace kiln::custom
