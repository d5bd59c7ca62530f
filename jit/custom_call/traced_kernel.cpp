// Holds a traced call's arguments against the compiled kernel's parameters, and lays them out.
#include "jit/custom_call/traced_kernel.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/dtype.hpp"
#include "base/error.hpp"
#include "base/layout.hpp"
#include "cache/key.hpp"
#include "jit/arguments.hpp"
#include "jit/custom/access.hpp"
#include "jit/custom/argument_block.hpp"
#include "jit/custom/kernel_state.hpp"
#include "jit/custom/signature.hpp"

namespace kiln::detail {
namespace {

/// The fields of one parameter.
class FieldWriter {
  using Field = ir::CustomField;
  using Given = ir::CustomLaunch::Argument;
  using Kind = KernelParameter::Kind;

 public:
  FieldWriter(const custom::Image& image, std::size_t number, int offset, ir::CustomBuild& build)
      : image_(image),
        number_(number),
        parameter_(image.parameters[number]),
        offset_(offset),
        build_(build) {}

  void write(const ir::Node& call) {
    const ir::CustomLaunch& launch = *call.as<ir::CustomCall>()->launch;
    const Given& given = launch.arguments[number_];
    if (given.kind == Given::Kind::bytes) {
      return write_bytes(given.bytes);
    }
    if (given.kind == Given::Kind::result) {
      const ir::CustomLaunch::Result& result = launch.results[given.number];
      if (!parameter_.writable) {
        refuse(ErrorKind::argument, "is an output, which the kernel can't write there");
      }
      return write_tensor({.kind = Field::Kind::result, .number = given.number}, result.dtype,
                          result.shape);
    }
    const ir::NodePtr& value = call.operands[given.number];
    if (parameter_.kind == Kind::number) {
      return write_number(value);
    }
    // A program's values never change, so a kernel that could write to one gets a copy.
    write_tensor({.kind = parameter_.writable ? Field::Kind::private_copy : Field::Kind::read,
                  .value = value},
                 value->dtype, value->shape);
  }

 private:
  std::string complaint(std::string_view why) const {
    return fmt::format("kernel {}: the argument for {} {}", image_.name,
                       custom::describe_parameter(image_.parameters, number_), why);
  }

  [[noreturn]] void refuse(ErrorKind kind, std::string_view why) const {
    fail(kind, "{}", complaint(why));
  }

  void put(Field field) {
    field.offset = offset_;
    offset_ += dtype_bytes(field.dtype);
    build_.fields.push_back(std::move(field));
  }

  void write_bytes(std::string_view bytes) {
    if ((parameter_.kind != Kind::record && parameter_.kind != Kind::number) ||
        std::ssize(bytes) != parameter_.bytes) {
      refuse(ErrorKind::argument, fmt::format("is a value of {} bytes", bytes.size()));
    }
    if (parameter_.alignment > kVectorAlignment) {
      refuse(ErrorKind::argument, "needs more alignment than a program's launches give");
    }
    while (!bytes.empty()) {
      const DType dtype = bytes.size() >= sizeof(std::uint32_t) ? u32 : u8;
      std::uint32_t bits = 0;
      bytes.copy(reinterpret_cast<char*>(&bits), dtype_bytes(dtype));
      put({.index = std::int64_t{bits}, .dtype = dtype});
      bytes.remove_prefix(dtype_bytes(dtype));
    }
  }

  void write_number(ir::NodePtr value) {
    const DType dtype = *parameter_.dtype;
    if (value->rank() != 0) {
      refuse(ErrorKind::argument, "is a tensor, " + ir::type_of(*value));
    }
    const auto* elementwise = value->as<ir::Elementwise>();
    if (elementwise != nullptr && elementwise->op == ir::ElementOp::cast && value->dtype == dtype) {
      value = ir::NodePtr(value->operands[0]);
    }
    if (const auto* constant = value->as<ir::Constant>()) {
      const std::optional<Scalar> converted = convert_number(constant->value, dtype);
      if (!converted) {
        refuse(ErrorKind::dtype,
               fmt::format("is {}, which does not fit", constant->value.to_double()));
      }
      return write_bytes({reinterpret_cast<const char*>(&converted->bits),
                          static_cast<std::size_t>(dtype_bytes(dtype))});
    }
    if (value->is<ir::Input>()) {
      return put({.kind = Field::Kind::converted, .value = value, .dtype = dtype});
    }
    if (!value->is<ir::DimValue>()) {
      refuse(ErrorKind::argument,
             "is computed on the device; have the kernel take a pointer to it");
    }
    write_dimension(value->as<ir::DimValue>()->value, dtype);
  }

  void write_dimension(const ir::Index& value, DType dtype) {
    if (!is_integer(dtype)) {
      refuse(ErrorKind::dtype, "is a named dimension, which only an integer can take");
    }
    const std::string message =
        complaint(fmt::format("is {}, which does not fit", value.to_string()));
    const bool is_signed = is_signed_integer(dtype);
    if (dtype_bits(dtype) < 64) {
      const std::int64_t end = std::int64_t{1} << (dtype_bits(dtype) - (is_signed ? 1 : 0));
      build_.requirements.push_back({end - 1 - value, message});
      build_.requirements.push_back({value + (is_signed ? end : 0), message});
    } else if (!is_signed) {
      build_.requirements.push_back({value, message});
    }
    put({.index = value, .dtype = dtype});
  }

  void write_tensor(Field address, DType dtype, const ir::Indices& shape) {
    const Kind kind = parameter_.kind;
    if (kind != Kind::pointer && kind != Kind::span && kind != Kind::view) {
      refuse(ErrorKind::argument, "is a tensor");
    }
    if (parameter_.dtype && *parameter_.dtype != dtype) {
      refuse(ErrorKind::dtype, fmt::format("is a tensor of {}", dtype_name(dtype)));
    }
    if (parameter_.element_alignment > kVectorAlignment) {
      refuse(ErrorKind::argument, fmt::format("is aligned to only {} bytes", kVectorAlignment));
    }
    put(std::move(address));
    if (kind == Kind::span) {
      const ir::Index bytes = product(shape) * dtype_bytes(dtype);
      const int each = std::max(parameter_.element_bytes, 1);
      build_.requirements.push_back(
          {-floor_mod(bytes, each), complaint("is not a whole number of elements")});
      put({.index = floor_div(bytes, each)});
    } else if (kind == Kind::view) {
      write_axes(dtype, shape);
    }
  }

  void write_axes(DType dtype, const ir::Indices& shape) {
    if (std::ssize(shape) != parameter_.rank) {
      refuse(ErrorKind::shape,
             fmt::format("has shape {}, of rank {}", to_string(shape), shape.size()));
    }
    if (dtype_bytes(dtype) != parameter_.element_bytes) {
      refuse(ErrorKind::dtype, fmt::format("is a tensor of {}, whose elements are of another size",
                                           dtype_name(dtype)));
    }
    for (const ir::Index& size : shape) {
      put({.index = size});
    }
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      put({.index = product(std::span(shape).subspan(axis + 1))});
    }
  }

  const custom::Image& image_;
  std::size_t number_;
  const KernelParameter& parameter_;
  int offset_;
  ir::CustomBuild& build_;
};

class TracedKernel final : public ir::CustomKernel {
 public:
  explicit TracedKernel(Kernel kernel) : kernel_(std::move(kernel)) {
    const std::shared_ptr<const custom::Source>& source = KernelAccess::state(kernel_).source();
    if (source == nullptr) {
      fail(ErrorKind::argument,
           "kernel {} comes from a bundle, and only one made from source can be part of a program",
           kernel_.name());
    }
    if (!source->variables.empty()) {
      fail(ErrorKind::argument,
           "kernel {} has variables, which a program's own copy of it would not share",
           kernel_.name());
    }
    identity_ = source->fingerprint().hex();
  }

  const std::string& name() const override { return kernel_.name(); }
  const std::string& identity() const override { return identity_; }

  ir::CustomBuild build(const ir::Node& call, const Target& target,
                        const Checks& checks) const override {
    const std::shared_ptr<const custom::Image> image = image_for(target, checks);
    const custom::ArgumentLayout layout(*image);
    layout.check_count(call.as<ir::CustomCall>()->launch->arguments.size());
    const std::array<std::string_view, 2> parts = {image->binary.code, image->binary.portable};
    ir::CustomBuild build = {.entry = image->entry,
                             .text = fmt::format("// The custom kernel {}, whose binary is {}.\n",
                                                 image->name, cache::Key::of(parts).hex()),
                             .binary = {image, &image->binary},
                             .argument_bytes = static_cast<int>(layout.bytes())};
    if (image->takes_fault_record) {
      build.fields.push_back({.kind = ir::CustomField::Kind::fault_record});
    }
    for (std::size_t number = 0; number < image->parameters.size(); ++number) {
      FieldWriter(*image, number, layout.offset_of(number), build).write(call);
    }
    return build;
  }

 private:
  std::shared_ptr<const custom::Image> image_for(const Target& target, const Checks& checks) const {
    KernelState& state = KernelAccess::state(kernel_);
    return checks.any() ? custom::build_image(custom::with_checks(*state.source(), checks), target)
                        : state.image(target);
  }

  Kernel kernel_;
  std::string identity_;
};

}  // namespace

std::shared_ptr<const ir::CustomKernel> traced_kernel(const Kernel& kernel) {
  return std::make_shared<TracedKernel>(kernel);
}

}  // namespace kiln::detail
