// Custom kernels.
#include <nanobind/stl/array.h>

#include <array>

#include "kiln/kernel.hpp"
#include "python/extension/bindings.hpp"

namespace kiln::python {
namespace {

using Triple = std::array<std::int64_t, 3>;

std::span<const std::byte> bytes_in(const nb::bytes& bytes) {
  return std::as_bytes(std::span(bytes.c_str(), bytes.size()));
}

KernelArgument kernel_argument(nb::handle value, Call& call) {
  if (std::optional<KernelArgument> number = number_from<KernelArgument>(value)) {
    return *std::move(number);
  }
  if (value.is_none()) {
    return nullptr;
  }
  if (nb::isinstance<nb::bytes>(value)) {
    return KernelArgument::bytes(bytes_in(nb::borrow<nb::bytes>(value)));
  }
  return call.tensor(value);
}

void launch_kernel(const Kernel& kernel, const Grid& grid, const nb::tuple& values,
                   const std::optional<std::string>& device) {
  Call call;
  std::vector<KernelArgument> arguments;
  arguments.reserve(values.size());
  for (const nb::handle value : values) {
    arguments.push_back(kernel_argument(value, call));
  }
  call.launch(device_named(device),
              [&](const Stream& stream) { kernel.launch(stream, grid, arguments); });
}

// The caller's streams are not known here, so the whole device is waited for on both sides.
template <class Copy>
void between_launches(const std::string& name, const Copy& copy) {
  const nb::gil_scoped_release released;
  const Device device(name);
  device.synchronize();
  copy(device.default_stream());
  device.default_stream().synchronize();
}

}  // namespace

void bind_kernels(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<Grid>(module, "Grid")
      .def_static("covering", &Grid::covering)
      .def_static("exact", [](Triple blocks, Triple threads, std::int64_t shared_bytes) {
        return Grid::dynamic({blocks[0], blocks[1], blocks[2]},
                             {threads[0], threads[1], threads[2]}, shared_bytes);
      });

  nb::class_<KernelOptions>(module, "KernelOptions")
      .def(nb::init<>())
      .def_rw("template_arguments", &KernelOptions::template_arguments)
      .def_rw("defines", &KernelOptions::defines)
      .def_rw("include_folders", &KernelOptions::include_folders)
      .def_rw("headers", &KernelOptions::headers)
      .def_rw("variables", &KernelOptions::variables)
      .def_rw("fast_math", &KernelOptions::fast_math)
      .def_prop_rw(
          "checked", [](const KernelOptions& options) { return options.checks.any(); },
          [](KernelOptions& options, bool checked) {
            options.checks = checked ? Checks::all() : Checks();
          });

  nb::class_<Kernel>(module, "Kernel")
      .def_static("parse", &Kernel::parse)
      .def_static("load", &Kernel::load)
      .def("name", &Kernel::name)
      .def(
          "prepare",
          [](const Kernel& kernel, const std::string& device) { kernel.prepare(Device(device)); },
          nb::call_guard<nb::gil_scoped_release>())
      .def("launch", launch_kernel, "grid"_a, "values"_a, "device"_a.none())
      .def("write",
           [](const Kernel& kernel, const std::string& device, const std::string& variable,
              const nb::bytes& bytes) {
             between_launches(device, [&, content = bytes_in(bytes)](const Stream& stream) {
               kernel.write(stream, variable, content);
             });
           })
      .def("read", [](const Kernel& kernel, const std::string& device, const std::string& variable,
                      std::size_t size) {
        std::vector<std::byte> bytes(size);
        between_launches(device,
                         [&](const Stream& stream) { kernel.read(stream, variable, bytes); });
        return nb::bytes(reinterpret_cast<const char*>(bytes.data()), size);
      });
}

}  // namespace kiln::python
