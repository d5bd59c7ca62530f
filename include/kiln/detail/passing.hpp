// How TypedKernel describes its parameters and converts its arguments. Not part of the API.
#pragma once

#include <bit>
#include <concepts>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>

#include "kiln/detail/kernel_parameter.hpp"
#include "kiln/export.h"
#include "kiln/kernel.hpp"

namespace kiln {

struct Float16;
struct BFloat16;
template <class T>
struct Span;
template <class T, int kRank>
struct View;

namespace detail {

template <class T>
constexpr std::optional<DType> dtype_of() {
  if constexpr (std::is_enum_v<T>) {
    return dtype_of<std::underlying_type_t<T>>();
  } else if constexpr (std::same_as<T, bool>) {
    return boolean;
  } else if constexpr (std::integral<T>) {
    const DType narrowest = std::is_signed_v<T> || std::same_as<T, char> ? i8 : u8;
    return static_cast<DType>(static_cast<int>(narrowest) + std::countr_zero(sizeof(T)));
  } else if constexpr (std::same_as<T, float> || std::same_as<T, double>) {
    return std::same_as<T, float> ? f32 : f64;
  } else if constexpr (std::same_as<T, Float16> || std::same_as<T, BFloat16>) {
    return std::same_as<T, Float16> ? f16 : bf16;
  } else {
    return std::nullopt;
  }
}

template <class T>
KernelParameter holding(KernelParameter::Kind kind, int rank = 0) {
  KernelParameter parameter;
  parameter.kind = kind;
  parameter.dtype = dtype_of<std::remove_cv_t<T>>();
  parameter.writable = !std::is_const_v<T>;
  parameter.rank = rank;
  if constexpr (!std::is_void_v<T>) {
    parameter.element_bytes = sizeof(T);
    parameter.element_alignment = alignof(T);
  }
  return parameter;
}

/// Throws unless `tensor` has `dtype`, if that is given, and `rank`, or for a rank of 0 is dense.
KILN_API void check_elements(const Tensor& tensor, std::optional<DType> dtype, int rank);

/// `kernel`, which when it loads will be refused unless `declared` are its parameters.
KILN_API Kernel with_signature(const Kernel& kernel, ListView<KernelParameter> declared);

/// A tensor whose elements have been found to be T. A rank of 0 stands for any dense shape.
template <class T, int kRank>
class TypedTensor {
 public:
  TypedTensor(Tensor tensor) : tensor_(std::move(tensor)) {
    check_elements(tensor_, dtype_of<std::remove_cv_t<T>>(), kRank);
  }

  template <class Mutable>
    requires std::same_as<const Mutable, T>
  TypedTensor(const TypedTensor<Mutable, kRank>& other) : tensor_(other.tensor()) {}

  const Tensor& tensor() const { return tensor_; }

 private:
  Tensor tensor_;
};

/// How a declared type is described, and by the overloads of `pass` what may be given for it.
template <class T>
struct Passing {
  static_assert(std::is_trivially_copyable_v<T>, "a kernel's parameter is copied as bytes");

  static KernelParameter type() {
    KernelParameter parameter;
    parameter.dtype = dtype_of<T>();
    if (!parameter.dtype) {
      parameter.kind = KernelParameter::Kind::record;
    }
    parameter.bytes = sizeof(T);
    return parameter;
  }

  static KernelArgument pass(const std::same_as<T> auto& value) {
    return KernelArgument::bytes(std::as_bytes(std::span(&value, 1)));
  }

  /// Another integer is checked when it is launched.
  template <std::integral Integer>
    requires(!std::same_as<Integer, T> && std::is_arithmetic_v<T> && !std::same_as<T, bool>)
  static KernelArgument pass(const Integer& value) {
    return value;
  }

  template <std::same_as<float> Narrower>
    requires std::same_as<T, double>
  static KernelArgument pass(const Narrower& value) {
    return value;
  }
};

template <class T, int kRank, KernelParameter::Kind kKind>
struct PassingTensor {
  static KernelParameter type() { return holding<T>(kKind, kRank); }

  /// Its dtype and layout are checked when it is launched.
  static KernelArgument pass(const std::same_as<Tensor> auto& tensor) { return tensor; }

  template <class Given>
    requires(std::same_as<Given, T> || std::same_as<const Given, T> ||
             (std::is_void_v<T> && std::convertible_to<Given*, T*>))
  static KernelArgument pass(const TypedTensor<Given, kRank>& typed) {
    return typed.tensor();
  }
};

template <class T>
struct Passing<Span<T>> : PassingTensor<T, 0, KernelParameter::Kind::span> {};

template <class T, int kRank>
struct Passing<View<T, kRank>> : PassingTensor<T, kRank, KernelParameter::Kind::view> {};

template <class T>
struct Passing<T*> : PassingTensor<T, 0, KernelParameter::Kind::pointer> {
  using PassingTensor<T, 0, KernelParameter::Kind::pointer>::pass;

  /// An array is refused, since it is the host's memory.
  template <class Pointer>
    requires(std::convertible_to<Pointer, T*> && !std::is_array_v<Pointer>)
  static KernelArgument pass(const Pointer& pointer) {
    return KernelArgument::address(pointer);
  }
};

template <class Given, class Parameter>
concept KernelArgumentFor = requires(const Given& given) { Passing<Parameter>::pass(given); };

}  // namespace detail
}  // namespace kiln
