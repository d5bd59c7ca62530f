// What back ends check of the memory that another process exported.
#pragma once

#include <cstddef>
#include <cstring>
#include <string>
#include <string_view>

#include "base/error.hpp"

namespace kiln::runtime {

template <class Handle>
std::string exported_bytes(const Handle& handle) {
  return {reinterpret_cast<const char*>(&handle), sizeof handle};
}

template <class Handle>
Handle exported_as(std::string_view exported) {
  Handle handle = {};
  if (exported.size() != sizeof handle) {
    fail(ErrorKind::argument, "open_shared: the handle is damaged, or is another kind of device's");
  }
  std::memcpy(&handle, exported.data(), exported.size());
  return handle;
}

inline void check_imported_size(std::size_t wanted, std::size_t found) {
  if (wanted > found) {
    fail(ErrorKind::argument, "open_shared: the handle is for {} bytes, but its memory has {}",
         wanted, found);
  }
}

}  // namespace kiln::runtime
