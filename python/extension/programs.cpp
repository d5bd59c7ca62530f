// Programs from text and from bundles, and all that is done to them besides calling.
#include <functional>

#include "kiln/bundle.hpp"
#include "kiln/precompile.hpp"
#include "kiln/tune.hpp"
#include "ops/text_session.hpp"
#include "python/extension/bindings.hpp"

namespace kiln::python {
namespace {

using Ranges = std::map<std::string, std::pair<std::int64_t, std::int64_t>>;

std::vector<JitOptions::InPlace> in_place_from(const std::map<int, int>& pairs) {
  std::vector<JitOptions::InPlace> in_place;
  for (const auto& [result, argument] : pairs) {
    in_place.push_back({result, argument});
  }
  return in_place;
}

SizeRanges size_ranges(const Ranges& ranges) {
  SizeRanges converted;
  for (const auto& [name, range] : ranges) {
    converted[name] = {range.first, range.second};
  }
  return converted;
}

/// `ask(arguments)` without the GIL. It reads no element, so it needs no stream.
template <class Ask>
auto about_call(const nb::tuple& values, const Ask& ask) {
  const std::vector<Argument> arguments = Call().arguments(values);
  const nb::gil_scoped_release released;
  return ask(ListView<Argument>(arguments));
}

nb::list list_result_types(const Program& program, const nb::tuple& values) {
  nb::list types;
  const auto ask = [&](auto arguments) { return program.function.result_types(arguments); };
  for (const TensorType& type : about_call(values, ask)) {
    types.append(nb::make_tuple(type.dtype, shape_tuple(type.shape)));
  }
  return types;
}

void tune_program(const Program& program, const nb::tuple& values, int candidates,
                  nb::handle progress) {
  const auto report = [progress](const std::string& line) {
    const nb::gil_scoped_acquire acquired;
    if (PyErr_CheckSignals() != 0) {
      throw nb::python_error();
    }
    if (!progress.is_none()) {
      progress(line);
    }
  };
  about_call(values,
             [&](auto arguments) { tune(program.function, arguments, {candidates, report}); });
}

void bind_program(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<JitOptions>(module, "JitOptions")
      .def(
          "__init__",
          [](JitOptions* options, const std::map<int, int>& in_place,
             const std::optional<std::string>& device, bool fast_math, bool fuse, bool checked) {
            new (options) JitOptions{.in_place = in_place_from(in_place),
                                     .device = device_named(device),
                                     .fast_math = fast_math,
                                     .fuse = fuse,
                                     .checks = checked ? Checks::all() : Checks()};
          },
          "in_place"_a, nb::kw_only(), "device"_a = nb::none(), "fast_math"_a = false,
          "fuse"_a = true, "checked"_a = false);

  nb::class_<Program>(module, "Program")
      .def_static("parse",
                  [](const std::string& text, const std::string& name, const JitOptions& options) {
                    return Program{Function::parse(text, name, options), options};
                  })
      .def_static("load",
                  [](const std::filesystem::path& file, const std::string& name,
                     const JitOptions& options) {
                    return Program{Function::load(file, name, options), options};
                  })
      .def("result_types", list_result_types)
      .def("explain",
           [](const Program& program, const nb::tuple& values) {
             return about_call(values,
                               [&](auto arguments) { return program.function.explain(arguments); });
           })
      .def("precompile",
           [](const Program& program, const nb::tuple& values, const Ranges& ranges) {
             about_call(values, [&](auto arguments) {
               precompile(program.function, arguments, {.dimensions = size_ranges(ranges)}).wait();
             });
           })
      .def("tune", tune_program, "values"_a, "candidates"_a, "progress"_a.none());
}

nb::bytes make_bundle(const std::vector<std::pair<std::string, std::string>>& files,
                      const std::vector<std::string>& targets, const Ranges& ranges,
                      const std::map<int, int>& in_place, bool fast_math) {
  std::vector<BundleInput> inputs;
  for (const auto& [file, text] : files) {
    inputs.push_back({.text = text, .file_name = file});
  }
  std::string bytes;
  {
    const nb::gil_scoped_release released;
    bytes = compile_bundle(inputs, {.targets = targets,
                                    .dimensions = size_ranges(ranges),
                                    .in_place = in_place_from(in_place),
                                    .fast_math = fast_math});
  }
  return nb::bytes(bytes.data(), bytes.size());
}

void bind_bundle(nb::module_& module) {
  nb::class_<Bundle>(module, "Bundle")
      .def_static("load", &Bundle::load)
      .def_static("from_bytes",
                  [](const nb::bytes& bytes) {
                    return Bundle::from_bytes(std::string(bytes.c_str(), bytes.size()));
                  })
      .def("functions", &Bundle::functions)
      .def("kernels", &Bundle::kernels)
      .def("kernel",
           [](const Bundle& bundle, const std::string& name) { return bundle.kernel(name); })
      .def("targets", &Bundle::targets)
      .def("install", &Bundle::install)
      .def("program", [](const Bundle& bundle, const std::string& name, const JitOptions& options) {
        return Program{bundle.function(name, options), options};
      });
  module.def("compile_bundle", make_bundle);
}

}  // namespace

void bind_programs(nb::module_& module) {
  bind_program(module);
  bind_bundle(module);
  nb::class_<detail::TextSession>(module, "TextSession")
      .def(nb::init<>())
      .def("step", &detail::TextSession::step)
      .def_static("operations", &detail::TextSession::operations);
}

}  // namespace kiln::python
