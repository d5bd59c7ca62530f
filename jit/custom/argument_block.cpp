#include "jit/custom/argument_block.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/arithmetic.hpp"
#include "base/dtype.hpp"
#include "base/error.hpp"
#include "jit/arguments.hpp"
#include "jit/custom/access.hpp"
#include "jit/custom/signature.hpp"
#include "runtime/access.hpp"

namespace kiln::custom {
namespace {

/// One argument on its way into the block.
class Slot {
  using Access = detail::KernelAccess;
  using Form = Access::Form;
  using Kind = KernelParameter::Kind;

 public:
  Slot(const Image& image, std::size_t number, const KernelArgument& argument, std::byte* place)
      : image_(image),
        number_(number),
        parameter_(image.parameters[number]),
        argument_(argument),
        place_(place) {}

  void write(const runtime::Device& device) {
    const Tensor* tensor = Access::tensor(argument_);
    if (tensor != nullptr && runtime::Access::of(*tensor).device != &device) {
      refuse(ErrorKind::argument, "is on {}, and the launch is on {}", tensor->device().name(),
             device.name());
    }
    switch (Access::form(argument_)) {
      case Form::number:
        return write_number();
      case Form::tensor:
        return write_tensor(runtime::Access::of(*tensor));
      case Form::address:
        return write_address();
      case Form::bytes:
        return write_bytes();
      case Form::container:
        return write_container();
    }
  }

 private:
  template <class... Args>
  [[noreturn]] void refuse(ErrorKind kind, fmt::format_string<Args...> why, Args&&... args) const {
    fail(kind, "kernel {}: the argument for {} {}", image_.name,
         describe_parameter(image_.parameters, number_),
         fmt::format(why, std::forward<Args>(args)...));
  }

  void put(const void* from, std::size_t bytes) {
    place_ = std::copy_n(static_cast<const std::byte*>(from), bytes, place_);
  }

  void put_address(const void* address) {
    if (reinterpret_cast<std::uintptr_t>(address) % parameter_.element_alignment != 0) {
      refuse(ErrorKind::argument, "is not aligned to {} bytes", parameter_.element_alignment);
    }
    put(static_cast<const void*>(&address), sizeof address);
  }

  void write_number() {
    if (parameter_.kind != Kind::number) {
      refuse(ErrorKind::argument, "is a number");
    }
    const Scalar number = Access::number(argument_);
    const std::optional<Scalar> converted = detail::convert_number(number, *parameter_.dtype);
    if (!converted) {
      refuse(ErrorKind::dtype, "is {}, which does not fit", number.to_double());
    }
    put(&converted->bits, parameter_.bytes);
  }

  void write_address() {
    if (parameter_.kind != Kind::pointer) {
      refuse(ErrorKind::argument, "is a bare address");
    }
    put_address(Access::pointer(argument_));
  }

  void write_bytes() {
    const std::size_t count = Access::byte_count(argument_);
    if ((parameter_.kind != Kind::record && parameter_.kind != Kind::number) ||
        std::cmp_not_equal(count, parameter_.bytes)) {
      refuse(ErrorKind::argument, "is a value of {} bytes", count);
    }
    put(Access::pointer(argument_), count);
  }

  void write_container() {
    const auto& [type, bytes] = *static_cast<const ContainerHandle*>(Access::pointer(argument_));
    if (!stands_for(type, parameter_)) {
      refuse(ErrorKind::dtype, "is a {}", type.type_name());
    }
    ensure(std::cmp_equal(bytes.size(), parameter_.bytes), "a container's two sides differ");
    put(bytes.data(), bytes.size());
  }

  void write_tensor(const runtime::TensorData& tensor) {
    const Kind kind = parameter_.kind;
    if (kind != Kind::pointer && kind != Kind::span && kind != Kind::view) {
      refuse(ErrorKind::argument, "is a tensor");
    }
    if (parameter_.dtype && *parameter_.dtype != tensor.dtype) {
      refuse(ErrorKind::dtype, "is a tensor of {}", dtype_name(tensor.dtype));
    }
    if (tensor.read_only && parameter_.writable) {
      refuse(ErrorKind::argument, "is a read-only tensor");
    }
    put_address(tensor.address);
    if (kind == Kind::view) {
      return write_axes(tensor);
    }
    if (!tensor.layout.dense) {
      refuse(ErrorKind::shape,
             "is not dense: its shape is [{}] and its strides are [{}]; a View takes any strides",
             fmt::join(tensor.shape, ", "), fmt::join(tensor.strides, ", "));
    }
    if (kind == Kind::span) {
      const std::int64_t bytes = storage_bytes(tensor.dtype, tensor.size);
      if (parameter_.element_bytes == 0 || bytes % parameter_.element_bytes != 0) {
        refuse(ErrorKind::shape, "has {} bytes, which is not a whole number of elements", bytes);
      }
      const std::int64_t size = bytes / parameter_.element_bytes;
      put(&size, sizeof size);
    }
  }

  void write_axes(const runtime::TensorData& tensor) {
    if (std::ssize(tensor.shape) != parameter_.rank) {
      refuse(ErrorKind::shape, "has shape [{}], of rank {}", fmt::join(tensor.shape, ", "),
             tensor.shape.size());
    }
    if (dtype_bits(tensor.dtype) != std::int64_t{parameter_.element_bytes} * 8) {
      refuse(ErrorKind::dtype, "is a tensor of {}, whose elements are of another size",
             dtype_name(tensor.dtype));
    }
    put(tensor.shape.data(), tensor.shape.size() * sizeof(std::int64_t));
    put(tensor.strides.data(), tensor.strides.size() * sizeof(std::int64_t));
  }

  const Image& image_;
  std::size_t number_;
  const KernelParameter& parameter_;
  const KernelArgument& argument_;
  std::byte* place_;
};

}  // namespace

ArgumentLayout::ArgumentLayout(const Image& image) : image_(image) {
  if (image.takes_fault_record) {
    offsets_.push_back(0);
    bytes_ = sizeof(void*);
  }
  for (const KernelParameter& parameter : image.parameters) {
    offsets_.push_back(
        static_cast<int>(round_up(static_cast<std::int64_t>(bytes_), parameter.alignment)));
    bytes_ = offsets_.back() + parameter.bytes;
  }
}

void ArgumentLayout::check_count(std::size_t count) const {
  const std::vector<KernelParameter>& parameters = image_.parameters;
  if (count != parameters.size()) {
    fail(ErrorKind::argument, "kernel {} takes {} argument{} {}, and was given {}{}", image_.name,
         parameters.size(), parameters.size() == 1 ? "" : "s", describe_parameters(parameters),
         count,
         count < parameters.size()
             ? fmt::format(": {} is missing", describe_parameter(parameters, count))
             : "");
  }
}

void ArgumentLayout::write(std::span<const KernelArgument> arguments, const runtime::Device& device,
                           std::span<std::byte> block) const {
  check_count(arguments.size());
  std::ranges::fill(block, std::byte{0});
  for (std::size_t number = 0; number < arguments.size(); ++number) {
    Slot(image_, number, arguments[number], &block[offset_of(number)]).write(device);
  }
}

}  // namespace kiln::custom
