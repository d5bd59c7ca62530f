// One call's arrays and numbers, and the stream that its work belongs on.
#pragma once

#include <optional>
#include <vector>

#include "kiln/jit.hpp"
#include "python/extension/arrays.hpp"

namespace kiln::python {

/// `object` as an Argument or a KernelArgument, if it is a bool, an int or a float.
template <class Passed>
std::optional<Passed> number_from(nb::handle object) {
  PyObject* value = object.ptr();
  if (PyFloat_Check(value)) {
    return Passed(PyFloat_AS_DOUBLE(value));
  }
  if (PyBool_Check(value)) {
    return Passed(value == Py_True);
  }
  if (!PyLong_Check(value)) {
    return std::nullopt;
  }
  int overflow = 0;
  const long long small = PyLong_AsLongLongAndOverflow(value, &overflow);
  if (overflow == 0) {
    return Passed(small);
  }
  const unsigned long long large = PyLong_AsUnsignedLongLong(value);
  if (PyErr_Occurred() != nullptr) {
    PyErr_Clear();
    throw nb::value_error("an integer argument must fit in 64 bits");
  }
  return Passed(large);
}

/// The dtype that a traced function sees, of an object that `number_from` takes.
DType dtype_of_number(nb::handle number);

class Call {
 public:
  /// Borrows `array`, which the caller keeps alive.
  Tensor tensor(nb::handle array, const Library& library);
  Tensor tensor(nb::handle array) { return tensor(array, Library::required(array)); }

  /// Each of `values`, which are arrays and numbers.
  std::vector<Argument> arguments(const nb::tuple& values);

  /// Whose stream is used, and whose arrays the results are: the first array's library, though
  /// Kiln's own gives way to any other. Null if there has been no array.
  const Library* leader() const { return leader_; }

  /// That of the first array.
  const std::optional<Device>& device() const { return device_; }

  /// Calls `work(stream)` without the GIL, after all that the arrays' libraries have queued. Their
  /// later work comes after it. With no array it runs on `otherwise`, or on the best device.
  template <class Work>
  void launch(const std::optional<Device>& otherwise, const Work& work) {
    const Stream stream = choose_stream(otherwise);
    const nb::gil_scoped_release released;
    work(stream);
    if (must_wait_) {
      stream.synchronize();
    }
  }

 private:
  Stream choose_stream(const std::optional<Device>& otherwise);
  Stream cuda_stream(const Device& device, int ordinal);

  const Library* leader_ = nullptr;
  std::vector<const Library*> guests_;  ///< The other libraries that have an array here.
  std::optional<Device> device_;
  bool must_wait_ = false;
};

}  // namespace kiln::python
