// How a kernel's parameter is described, by the host and by the binary. Not part of the API.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "kiln/dtype.hpp"

namespace kiln::detail {

struct KernelParameter {
  /// The values are stable: stored kernels use them.
  enum class Kind : std::uint8_t {
    number,
    pointer,
    span,
    view,
    record,  ///< Any other type, passed as its bytes.
    vector,
    stack,
    queue,
    hash_set,
    hash_map,
  };

  std::string name;  ///< Empty if the source does not show it.
  Kind kind = Kind::number;
  /// Of the number, of the elements, or of a map's values. None for a type such as void or a
  /// struct, and that of the components for one such as float4.
  std::optional<DType> dtype;
  std::optional<DType> key_dtype;  ///< Of a hash map.
  int element_bytes = 0;           ///< 0 for void.
  int element_alignment = 1;
  bool writable = false;  ///< The elements are not const.
  int rank = 0;           ///< Of a view.
  int bytes = 0;          ///< Of the parameter itself.
  int alignment = 1;

  /// Such as "Span<const f32>".
  std::string type_name() const;

  friend bool operator==(const KernelParameter&, const KernelParameter&) = default;
};

}  // namespace kiln::detail
