// What the targets share.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runtime/device.hpp"

namespace kiln::fuzz {

/// The contents of a file, by its path from the root of the repository.
std::string source_file(std::string_view path);

/// The contents of each file of a folder that has `extension`, in order of name.
std::vector<std::string> source_files(std::string_view folder, std::string_view extension);

/// The path of a file in memory that holds `contents` until the next call.
std::string file_holding(std::string_view contents);

/// The custom kernel of the bundle fixture, as it was compiled for `target`.
runtime::Binary fixture_kernel(std::string_view target);

/// Removes from `rest` all up to and with the first `separator`, and gives what came before that.
std::string_view take_until(std::string_view& rest, std::string_view separator);

}  // namespace kiln::fuzz
