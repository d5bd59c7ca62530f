// The parts of kiln._core. Their types are in kiln/_core.pyi.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <optional>
#include <string>

#include "kiln/jit.hpp"
#include "python/extension/call.hpp"

namespace kiln::python {

/// A function, and the options that it was made with.
struct Program {
  Function function;
  JitOptions options;
};

inline std::optional<Device> device_named(const std::optional<std::string>& name) {
  return name ? std::optional(Device(*name)) : std::nullopt;
}

inline nb::tuple shape_tuple(const Shape& shape) {
  return nb::tuple(nb::cast(shape));
}

void bind_tensors(nb::module_& module);
void bind_programs(nb::module_& module);
void bind_dispatcher(nb::module_& module);
void bind_kernels(nb::module_& module);

}  // namespace kiln::python
