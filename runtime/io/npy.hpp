#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "runtime/io/array.hpp"

namespace kiln::io {

/// As `load_npy`.
Array read_npy(const std::filesystem::path& path, std::optional<DType> dtype);

/// The whole file that `save_npy` writes.
std::string encode_npy(Array array);

}  // namespace kiln::io
