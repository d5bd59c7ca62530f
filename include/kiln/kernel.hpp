// Kernels that you write, in CUDA-style C++. Everything here may be used from any thread.
#pragma once

#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "kiln/checks.hpp"
#include "kiln/device.hpp"
#include "kiln/export.h"
#include "kiln/grid.hpp"
#include "kiln/jit.hpp"
#include "kiln/tensor.hpp"

namespace kiln {

namespace detail {
class KernelState;
}

/// How a kernel's source is compiled.
struct KernelOptions {
  /// As they are written between the angle brackets: {"float", "4"}.
  std::vector<std::string> template_arguments;
  /// Macros and their values.
  std::map<std::string, std::string> defines;
  /// Searched in order, after `headers` and, for a name in quotes, the including file's folder.
  std::vector<std::filesystem::path> include_folders;
  /// Headers that are not files: the name that includes each, and its text.
  std::map<std::string, std::string> headers;
  /// The `__device__` and `__constant__` variables that Kernel::read and Kernel::write are to
  /// reach.
  std::vector<std::string> variables;
  /// What messages call source that is given as a string.
  std::string file_name = "kernel.cu";
  /// Allows contraction into FMA, and approximate division and square roots.
  bool fast_math = false;
  Checks checks;
};

/// One argument of a launch.
class KernelArgument {
 public:
  /// For a View, or if it is dense for a pointer or a Span.
  KernelArgument(Tensor tensor) : form_(Form::tensor), tensor_(std::move(tensor)) {}

  /// A number is converted to its parameter's type, and refused if it does not fit.
  KernelArgument(double value) : dtype_(f64), bits_(std::bit_cast<std::uint64_t>(value)) {}
  KernelArgument(float value) : dtype_(f32), bits_(std::bit_cast<std::uint32_t>(value)) {}

  template <std::integral Integer>
  KernelArgument(Integer value)
      : dtype_(std::same_as<Integer, bool> ? boolean : (std::is_signed_v<Integer> ? i64 : u64)),
        bits_(static_cast<std::uint64_t>(value)) {}

  KernelArgument(std::nullptr_t) : form_(Form::address) {}

  /// A device address for a pointer, of which only the alignment can be checked.
  static KernelArgument address(const void* pointer) {
    KernelArgument argument = nullptr;
    argument.pointer_ = pointer;
    return argument;
  }

  /// The bytes of a struct or a number, which must stay valid until the launch has been made.
  static KernelArgument bytes(std::span<const std::byte> value) {
    KernelArgument argument = address(value.data());
    argument.form_ = Form::bytes;
    argument.bits_ = value.size();
    return argument;
  }

 private:
  friend struct detail::KernelAccess;

  enum class Form : std::uint8_t { number, tensor, address, bytes, container };

  Form form_ = Form::number;
  DType dtype_ = f64;
  std::uint64_t bits_ = 0;
  const void* pointer_ = nullptr;
  std::optional<Tensor> tensor_;
};

/// One `__global__` function. Its source and headers are read when it is made; it is compiled, or
/// found in the cache, at its first use on each device. Copies share what was compiled.
class KILN_API Kernel {
 public:
  /// With no `name`, the source must have just one kernel.
  static Kernel parse(std::string_view source, std::string_view name = {},
                      const KernelOptions& options = {});
  static Kernel load(const std::filesystem::path& file, std::string_view name = {},
                     const KernelOptions& options = {});

  /// With its template arguments, such as "scale<float, 4>".
  const std::string& name() const;

  /// Compiles and loads it, and launches nothing.
  void prepare(const Device& device) const;

  /// Compiles it into the cache for a target such as "sm_90a", with no device.
  void compile(std::string_view target) const;

  /// Checks the shape and every argument, then launches on `stream`, or on the default stream of
  /// the arguments' device (Device::best() if they have none).
  void launch(const Grid& grid, ListView<KernelArgument> arguments) const;
  void launch(const Stream& stream, const Grid& grid, ListView<KernelArgument> arguments) const;

  /// The exact shape that a launch of `wanted` on `device` would have.
  Grid grid(const Device& device, const Grid& wanted) const;

  /// Copies to or from the start of one of KernelOptions::variables, in order on `stream`.
  void write(const Stream& stream, std::string_view variable,
             std::span<const std::byte> bytes) const;
  void read(const Stream& stream, std::string_view variable, std::span<std::byte> bytes) const;

 private:
  friend struct detail::KernelAccess;
  explicit Kernel(std::shared_ptr<detail::KernelState> state) : state_(std::move(state)) {}

  std::shared_ptr<detail::KernelState> state_;
};

}  // namespace kiln
