#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "kiln/tensor.hpp"

namespace kiln::command {

bool is_npy(std::string_view path);
bool is_safetensors(std::string_view path);

/// "out0", "out1", ...
std::string result_name(std::size_t number);

/// Throws unless `paths` is empty, one .safetensors file, or one .npy file a result.
void check_output_count(std::span<const std::string> paths, std::size_t results);

/// If one of the files can't be written, none of them changes.
void write_outputs(std::span<const std::string> paths, std::span<const Tensor> results);

}  // namespace kiln::command
