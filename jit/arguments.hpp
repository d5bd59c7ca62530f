// A call's arguments and results, and the rules for them that need no program.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>

#include "base/scalar.hpp"
#include "jit/access.hpp"
#include "runtime/access.hpp"

namespace kiln::detail {

/// What the caller gave, followed by the tensors that the program captured.
struct Arguments {
  std::span<const Argument> given;
  std::span<const Argument> captured;

  std::size_t size() const { return given.size() + captured.size(); }

  const Argument& operator[](std::size_t i) const {
    return i < given.size() ? given[i] : captured[i - given.size()];
  }

  /// Null for a number.
  const runtime::TensorData* tensor(std::size_t i) const {
    const Tensor* tensor = JitAccess::tensor((*this)[i]);
    return tensor != nullptr ? &runtime::Access::of(*tensor) : nullptr;
  }
};

/// A number has rank 0.
TensorType type_of(const Argument& argument);

/// "f32[2, 3]".
std::string describe(const TensorType& type);

/// "f32[2, 3]" or "the number 1.5".
std::string describe(const Argument& argument);

/// `number` as a `dtype`. Nothing if that changes it by more than rounding to a float does.
std::optional<Scalar> convert_number(Scalar number, DType dtype);

/// The argument whose memory result `index` exactly is, if any. Throws if the result, which is
/// dense, shares an address range in any other way with an argument or with an earlier result.
std::optional<int> find_alias(const Arguments& arguments, std::span<const Tensor> results,
                              std::size_t index);

}  // namespace kiln::detail
