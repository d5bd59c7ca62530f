// Your own device code as operations of a traced program.
#pragma once

#include <concepts>
#include <cstddef>
#include <memory>
#include <optional>
#include <source_location>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "kiln/export.h"
#include "kiln/expr.hpp"
#include "kiln/kernel.hpp"

namespace kiln {

namespace ir {
struct ScalarSource;
}
namespace detail {
class CustomCallBuilder;
}

struct ScalarOptions {
  /// The dtype to which each operand is cast. If empty, all are promoted to one, as for `+`.
  std::vector<DType> parameters;
  /// The default is the dtype in which the operands meet.
  std::optional<DType> result;
  /// What messages call the source.
  std::string file_name = "function.cu";
};

/// A `__device__` function of numbers, as an elementwise operation that fuses like a built-in one.
/// It sees small floats as `float`, and its result is rounded once. It must depend on its
/// arguments alone, since it may be called more than once for an element, or not at all.
class KILN_API ScalarFunction {
 public:
  /// `source` defines `name`, which may be a template or overloaded, and includes no header.
  ScalarFunction(std::string_view source, std::string_view name, const ScalarOptions& options = {});

  /// The operands are broadcast.
  template <std::convertible_to<Operand>... Others>
  Expr operator()(const Operand& first, const Others&... others) const {
    return call({first, Operand(others)...});
  }
  /// The same, for operands that are counted at run time.
  Expr call(const std::vector<Operand>& operands) const;

 private:
  std::shared_ptr<const ir::ScalarSource> source_;
  std::vector<DType> parameters_;
  std::optional<DType> result_;
};

/// The launch shape of a `custom_call`, whose sizes may hold named dimensions.
struct CallGrid {
  /// One to three sizes each.
  CallGrid(Dims grid_blocks, Dims block_threads, Dim dynamic_shared_bytes = 0)
      : blocks(std::move(grid_blocks)),
        threads(std::move(block_threads)),
        shared_bytes(std::move(dynamic_shared_bytes)) {}

  /// At least `size` threads along x, in blocks of 256.
  template <std::convertible_to<Dim> Size>
  CallGrid(const Size& size) : CallGrid({(Dim(size) + (kThreads - 1)) / kThreads}, {kThreads}) {}

  Dims blocks;
  Dims threads;
  Dim shared_bytes;

 private:
  static constexpr int kThreads = 256;
};

/// One argument of a `custom_call`.
class CallArgument {
 public:
  /// A tensor for the kernel to read, or a number: a literal, a Dim, or one that the call is given.
  template <std::convertible_to<Operand> Value>
  CallArgument(const Value& value) : value_(Operand(value)) {}

  /// A result, of which the kernel must write every element.
  static CallArgument output(DType dtype, Dims shape) {
    CallArgument argument;
    argument.dtype_ = dtype;
    argument.shape_ = std::move(shape);
    return argument;
  }

  /// A result that is a copy of `initial` when the kernel starts.
  static CallArgument output(const Expr& initial) {
    CallArgument argument = output(initial.dtype(), initial.shape());
    argument.value_ = initial;
    return argument;
  }

  /// The bytes of a struct, which are copied.
  static CallArgument bytes(std::span<const std::byte> value) {
    CallArgument argument;
    argument.bytes_.assign(reinterpret_cast<const char*>(value.data()), value.size());
    return argument;
  }

 private:
  friend class detail::CustomCallBuilder;
  CallArgument() = default;

  std::optional<Expr> value_;
  std::optional<DType> dtype_;  ///< Of a result.
  Dims shape_;
  std::string bytes_;
};

/// A launch of `kernel` as a step of the program, with an argument for each of its parameters.
/// Returns the outputs among them, in order. Each tensor that the kernel gets is dense and aligned
/// to 16 bytes. The arguments are held against its parameters when the program is compiled.
KILN_API std::vector<Expr> custom_call(
    const Kernel& kernel, const CallGrid& grid, const std::vector<CallArgument>& arguments,
    std::source_location where = std::source_location::current());

}  // namespace kiln
