// Host memory that other processes can open. It is a file with no name, reached through /proc, so
// nothing is left behind however its processes end.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "runtime/ledger.hpp"

namespace kiln::runtime {

std::shared_ptr<Buffer> allocate_shared_file(Device& device, std::size_t bytes);

/// `buffer` is from `allocate_shared_file`.
std::string export_shared_file(const Buffer& buffer);

std::shared_ptr<Buffer> import_shared_file(std::string_view exported, std::size_t bytes);

}  // namespace kiln::runtime
