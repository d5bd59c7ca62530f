// kiln.Tensor.
#include <memory>

#include "kiln/error.hpp"
#include "kiln/io.hpp"
#include "python/extension/bindings.hpp"

namespace kiln::python {
namespace {

Tensor copy_to(const Tensor& tensor, const std::string& device) {
  const nb::gil_scoped_release released;
  return tensor.to(Device(device));
}

// The default stream is where a Tensor's work goes, so it is put after the array's library's.
Tensor import_array(nb::handle array) {
  const Library& library = Library::required(array);
  Tensor tensor = library.share(array);
  Call call;
  call.tensor(array, library);
  call.launch({}, [](const Stream& stream) {
    if (stream.handle() != nullptr) {
      stream.device().default_stream().wait(stream.record());
    }
  });
  return tensor;
}

Tensor view_as(const Tensor& tensor, DType dtype) {
  Shape shape = tensor.shape();
  const std::int64_t row_bits = (shape.empty() ? 1 : shape.back()) * dtype_bits(tensor.dtype());
  const bool fits =
      shape.empty() ? row_bits == dtype_bits(dtype) : row_bits % dtype_bits(dtype) == 0;
  if (!fits || !tensor.is_dense() || tensor.is_read_only()) {
    throw Error(ErrorKind::shape,
                "view needs a dense, writable tensor whose last axis is a whole number of " +
                    std::string(dtype_name(dtype)) + " elements");
  }
  if (!shape.empty()) {
    shape.back() = row_bits / dtype_bits(dtype);
  }
  const Shape strides = Tensor::borrow(tensor.data(), shape, dtype, tensor.device()).strides();
  return Tensor::borrow(tensor.data(), shape, strides, dtype, tensor.device(),
                        std::make_shared<Tensor>(tensor));
}

// As the array API's `stream` means it: -1 asks for no order, and None for the default stream.
void order_before(const Tensor& tensor, std::optional<std::intptr_t> consumer) {
  const Device device = tensor.device();
  const nb::gil_scoped_release released;
  if (consumer == -1) {
    return;
  }
  if (!device.name().starts_with("cuda:") || tensor.memory() == MemoryKind::pinned) {
    device.default_stream().synchronize();
    return;
  }
  const Stream stream = Stream::borrow(reinterpret_cast<void*>(consumer.value_or(0)), device);
  if (stream.handle() != nullptr) {
    stream.wait(device.default_stream().record());
  }
}

nb::object export_tensor(Tensor tensor, std::optional<std::intptr_t> stream,
                         std::optional<std::pair<int, int>> max_version, nb::handle dl_device,
                         std::optional<bool> copy) {
  if (!dl_device.is_none() && !dl_device.equal(dlpack_device(tensor))) {
    if (copy == false || !dl_device.equal(nb::make_tuple(1, 0))) {
      throw nb::buffer_error("a kiln.Tensor is lent on its own device, or copied to the CPU");
    }
    tensor = copy_to(tensor, "cpu");
  } else if (copy == true) {
    tensor = copy_to(tensor, tensor.device().name());
  }
  order_before(tensor, stream);
  return to_capsule(tensor, max_version && max_version->first >= 1);
}

nb::object copy_to_numpy(const Tensor& tensor) {
  std::vector<std::byte> bytes;
  {
    const nb::gil_scoped_release released;
    bytes = tensor.to_bytes();
  }
  const nb::bytes content(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  return nb::module_::import_("kiln._libraries")
      .attr("numpy_from_bytes")(content, tensor.dtype(), shape_tuple(tensor.shape()));
}

nb::tuple type_of_value(nb::handle value) {
  if (number_from<Argument>(value)) {
    return nb::make_tuple(dtype_of_number(value), nb::tuple());
  }
  const Tensor tensor = Library::required(value).borrow(value);
  return nb::make_tuple(tensor.dtype(), shape_tuple(tensor.shape()));
}

std::map<std::string, Tensor> load_tensors(const std::filesystem::path& file,
                                           const std::optional<std::string>& device) {
  const nb::gil_scoped_release released;
  const NamedTensors tensors = load(file, device ? Device(*device) : Device::best());
  return {tensors.begin(), tensors.end()};
}

}  // namespace

void bind_tensors(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<Tensor>(module, "Tensor", "An array on any of Kiln's devices.")
      .def_prop_ro("dtype", &Tensor::dtype)
      .def_prop_ro("shape", [](const Tensor& tensor) { return shape_tuple(tensor.shape()); })
      .def_prop_ro("device", [](const Tensor& tensor) { return tensor.device().name(); })
      .def("to", copy_to, "device"_a, "A dense copy on a device.")
      .def("view", view_as, "dtype"_a, "The same bytes as another dtype. The last axis adjusts.")
      .def("numpy", copy_to_numpy, "A copy on the host, once the device has made it.")
      .def("__dlpack__", export_tensor, nb::kw_only(), "stream"_a = nb::none(),
           "max_version"_a = nb::none(), "dl_device"_a = nb::none(), "copy"_a = nb::none())
      .def("__dlpack_device__", dlpack_device)
      .def("__str__", [](const Tensor& tensor) { return to_string(tensor); })
      .def("__repr__", [](const Tensor& tensor) {
        return nb::str("<kiln.Tensor {}{} on {}>")
            .format(dtype_name(tensor.dtype()), tensor.shape(), tensor.device().name());
      });
  module.def("from_dlpack", import_array, "array"_a, "The array's own memory, as a Tensor.");
  module.def("load", load_tensors, "file"_a, "device"_a = nb::none(),
             "Every tensor of a .safetensors file.");
  module.def("type_of", type_of_value);
}

}  // namespace kiln::python
