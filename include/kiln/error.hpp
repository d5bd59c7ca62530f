#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#include "kiln/export.h"

namespace kiln {

/// What went wrong. The values are stable: the C API's statuses follow them.
enum class ErrorKind : std::uint8_t {
  argument,       ///< A call's arguments or options are wrong.
  syntax,         ///< Program text is malformed.
  shape,          ///< Shapes or axes do not fit an operation.
  dtype,          ///< Dtypes do not fit an operation.
  io,             ///< A file is missing, damaged or can't be written.
  unavailable,    ///< A device, target or vendor library is not present.
  compile,        ///< A compiler failed, or compiling is forbidden.
  device,         ///< A driver call failed.
  out_of_memory,  ///< The device has no room.
  fault,          ///< A kernel reported a fault, such as an index out of range.
  internal,       ///< A bug in Kiln.
};

/// The one exception that Kiln throws.
class KILN_API Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  ErrorKind kind() const noexcept { return kind_; }

 private:
  ErrorKind kind_;
};

}  // namespace kiln
