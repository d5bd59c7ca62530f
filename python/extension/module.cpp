// kiln._core: dtypes, errors, devices and settings, and the other parts.
#include <array>
#include <cstring>

#include "kiln/error.hpp"
#include "kiln/options.hpp"
#include "python/extension/bindings.hpp"

namespace kiln::python {
namespace {

/// By ErrorKind.
constexpr std::array kErrorKinds = {"argument",    "syntax",  "shape",  "dtype",         "io",
                                    "unavailable", "compile", "device", "out_of_memory", "fault",
                                    "internal"};
static_assert(kErrorKinds.size() == static_cast<std::size_t>(ErrorKind::internal) + 1);

void raise_in_python(const std::exception_ptr& thrown, void* type) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    // A message may quote a damaged file.
    const auto size = static_cast<Py_ssize_t>(std::strlen(error.what()));
    const nb::object message = nb::steal(PyUnicode_DecodeUTF8(error.what(), size, "replace"));
    const nb::handle error_type = static_cast<PyObject*>(type);
    const nb::object raised = error_type(message);
    raised.attr("kind") = kErrorKinds.at(static_cast<std::size_t>(error.kind()));
    PyErr_SetObject(error_type.ptr(), raised.ptr());
  }
}

void bind_error(nb::module_& module) {
  PyObject* type =
      PyErr_NewExceptionWithDoc("kiln.Error", "Any failure in the library. Its `kind` says which.",
                                PyExc_RuntimeError, nullptr);
  if (type == nullptr) {
    throw nb::python_error();
  }
  // For an error that Python code makes.
  nb::setattr(type, "kind", nb::str(kErrorKinds.at(static_cast<std::size_t>(ErrorKind::argument))));
  module.attr("Error") = nb::handle(type);
  nb::register_exception_translator(raise_in_python, type);
}

void bind_dtypes(nb::module_& module) {
  nb::enum_<DType> dtypes(module, "DType");
  for (int number = 0; number <= static_cast<int>(i4); ++number) {
    const auto dtype = static_cast<DType>(number);
    dtypes.value(std::string(dtype_name(dtype)).c_str(), dtype);
  }
}

std::vector<std::string> device_names() {
  std::vector<std::string> names;
  for (const Device& device : devices()) {
    names.push_back(device.name());
  }
  return names;
}

void bind_process(nb::module_& module) {
  using namespace nb::literals;
  module.def("devices", device_names, "The names of the GPUs present, then of the CPU.");
  module.def(
      "best_device", [] { return Device::best().name(); },
      "KILN_DEVICE if it is set, else the first GPU, else the CPU.");
  module.def(
      "synchronize", [](const std::string& device) { Device(device).synchronize(); }, "device"_a,
      nb::call_guard<nb::gil_scoped_release>(),
      "Waits for the device, and raises any fault that a kernel has reported.");
  module.def("set_option", set_option, "name"_a, "value"_a,
             "Changes a setting of the whole process, spelt as in the environment.");

  nb::class_<Statistics>(module, "Statistics")
      .def_ro("launches", &Statistics::launches)
      .def_ro("compiled", &Statistics::compiled)
      .def_ro("cache_hits", &Statistics::cache_hits)
      .def_ro("variants", &Statistics::variants)
      .def_ro("compiler_seconds", &Statistics::compiler_seconds)
      .def("__repr__", [](const Statistics& counts) {
        return nb::str(
                   "Statistics(launches={}, compiled={}, cache_hits={}, variants={}, "
                   "compiler_seconds={:.3f})")
            .format(counts.launches, counts.compiled, counts.cache_hits, counts.variants,
                    counts.compiler_seconds);
      });
  module.def("statistics", statistics, "What this process has done so far.");
}

}  // namespace
}  // namespace kiln::python

NB_MODULE(_core, module) {
  using namespace kiln::python;
  // A function that is still alive at exit is no leak.
  nb::set_leak_warnings(false);
  module.attr("__version__") = KILN_VERSION;
  bind_error(module);
  bind_dtypes(module);
  bind_process(module);
  bind_tensors(module);
  bind_programs(module);
  bind_dispatcher(module);
  bind_kernels(module);
}
