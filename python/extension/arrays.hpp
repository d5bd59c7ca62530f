// Other libraries' arrays, as Kiln's tensors. Everything here needs the GIL.
#pragma once

#include <nanobind/nanobind.h>

#include <optional>

#include "kiln/tensor.hpp"

namespace kiln::python {

namespace nb = nanobind;

struct ExchangeTable;

/// The library that a type of array belongs to.
class Library {
 public:
  /// Null if `object` is not an array. The result lasts as long as the process.
  static const Library* of(nb::handle object);

  /// Likewise, but it throws in place of null.
  static const Library& required(nb::handle object);

  /// Its object in kiln/_libraries.py, which the types of one library share.
  nb::handle adapter() const { return adapter_; }

  bool is_kiln() const { return is_kiln_; }

  /// A tensor that is valid for as long as `array` is. It waits for nothing.
  Tensor borrow(nb::handle array) const;

  /// The same, but the tensor keeps the memory alive.
  Tensor share(nb::handle array) const;

  /// The CUDA stream on which it now queues its work, unless Kiln can't know.
  std::optional<void*> current_stream(int ordinal) const;

 private:
  Library(nb::handle type, nb::object adapter);

  void refuse_if_negated(nb::handle array) const;

  nb::object type_;  ///< Held so that no other type takes its address.
  nb::object adapter_;
  nb::object export_;
  nb::object is_negated_;
  const ExchangeTable* exchange_ = nullptr;
  bool is_kiln_ = false;
};

/// A capsule for `__dlpack__`.
nb::object to_capsule(const Tensor& tensor, bool versioned);

/// What `__dlpack_device__` returns.
nb::tuple dlpack_device(const Tensor& tensor);

}  // namespace kiln::python
