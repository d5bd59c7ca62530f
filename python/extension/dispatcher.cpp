// The warm path of a call. Python is asked what to do once for each set of types, sizes and
// constants, and from then on only to allocate the results.
#include <algorithm>
#include <string>
#include <vector>

#include "python/extension/bindings.hpp"

namespace kiln::python {
namespace {

constexpr std::size_t kRoutesKept = 256;

/// How to serve one kind of call.
struct Route {
  Program program;
  nb::tuple captured;  ///< The arrays that follow the caller's own arguments.
  nb::object pack;     ///< Arranges the tuple of results, unless it is None.
  /// For each result, the argument that it overwrites.
  std::vector<std::optional<std::size_t>> in_place;
  /// For each result, what makes its array. Empty if Kiln allocates them.
  std::vector<nb::object> allocators;
};

/// A call's arguments, with a key that has all that decides its route.
class Inputs {
 public:
  explicit Inputs(std::size_t count) {
    arguments_.reserve(count);
    key_.reserve(8 * count + 2);
  }

  /// False if `value` is neither a number nor an array.
  bool add(nb::handle value) {
    if (std::optional<Argument> number = number_from<Argument>(value)) {
      arguments_.push_back(*std::move(number));
      key_.push_back(-1 - static_cast<std::int64_t>(dtype_of_number(value)));
      return true;
    }
    const Library* library = Library::of(value);
    if (library == nullptr) {
      return false;
    }
    Tensor tensor = call.tensor(value, *library);
    key_.push_back(static_cast<std::int64_t>(tensor.dtype()));
    key_.push_back(tensor.rank());
    key_.insert(key_.end(), tensor.shape().begin(), tensor.shape().end());
    arguments_.emplace_back(std::move(tensor));
    return true;
  }

  /// Once the caller's own arguments have been added.
  nb::object key() {
    if (call.leader() != nullptr) {
      // Both of these last as long as the process.
      key_.push_back(reinterpret_cast<std::intptr_t>(call.leader()->adapter().ptr()));
      key_.push_back(reinterpret_cast<std::intptr_t>(&call.device()->name()));
    }
    return nb::bytes(reinterpret_cast<const char*>(key_.data()), key_.size() * sizeof key_[0]);
  }

  const std::vector<Argument>& arguments() const { return arguments_; }

  Call call;

 private:
  std::vector<Argument> arguments_;
  std::vector<std::int64_t> key_;
};

void add_captured(const Route& route, Inputs& inputs) {
  for (const nb::handle array : route.captured) {
    inputs.add(array);
  }
}

/// Compiles, and adds the captured arrays to `inputs`.
nb::object make_route(nb::handle self, nb::handle layout, const nb::tuple& values, Inputs& inputs) {
  const nb::object made = self.attr("_specialise")(layout, values);
  Route route = {.program = nb::cast<Program>(made.attr("program")),
                 .captured = nb::cast<nb::tuple>(made.attr("captured")),
                 .pack = made.attr("pack")};
  add_captured(route, inputs);
  std::vector<TensorType> types;
  {
    const nb::gil_scoped_release released;
    route.program.function.prepare(ListView<Argument>(inputs.arguments()));
    types = route.program.function.result_types(inputs.arguments());
  }
  route.in_place.resize(types.size());
  for (const auto [result, argument] : route.program.options.in_place) {
    route.in_place[result] = argument;
  }
  const Library* leader = inputs.call.leader();
  if (leader != nullptr && nb::cast<bool>(leader->adapter().attr("allocates"))) {
    for (const TensorType& type : types) {
      route.allocators.push_back(leader->adapter().attr("allocator")(
          shape_tuple(type.shape), type.dtype, inputs.call.device()->name()));
    }
  }
  return nb::cast(std::move(route));
}

void launch_into(const Route& route, Inputs& inputs, const nb::tuple& arrays) {
  std::vector<Tensor> results;
  results.reserve(arrays.size());
  for (const nb::handle array : arrays) {
    results.push_back(inputs.call.tensor(array));
  }
  inputs.call.launch(route.program.options.device, [&](const Stream& stream) {
    route.program.function.run(stream, inputs.arguments(), results);
  });
}

/// A tuple of the results, of which `make(i)` gives each that overwrites no argument.
template <class Make>
nb::tuple gather_results(const Route& route, const nb::tuple& values, const Make& make) {
  auto arrays = nb::steal<nb::tuple>(PyTuple_New(std::ssize(route.in_place)));
  if (!arrays.is_valid()) {
    throw nb::python_error();
  }
  for (std::size_t i = 0; i < route.in_place.size(); ++i) {
    nb::object array = route.in_place[i] ? nb::object(values[*route.in_place[i]]) : make(i);
    PyTuple_SET_ITEM(arrays.ptr(), i, array.release().ptr());
  }
  return arrays;
}

nb::tuple launch_for_new(const Route& route, Inputs& inputs, const nb::tuple& values) {
  if (!route.allocators.empty()) {
    nb::tuple arrays =
        gather_results(route, values, [&](std::size_t i) { return route.allocators[i](); });
    launch_into(route, inputs, arrays);
    return arrays;
  }
  std::vector<Tensor> results;
  inputs.call.launch(route.program.options.device, [&](const Stream& stream) {
    results = route.program.function.call(stream, inputs.arguments());
  });
  const Library* leader = inputs.call.leader();
  return gather_results(route, values, [&](std::size_t i) {
    nb::object tensor = nb::cast(results[i]);
    const bool stays = leader == nullptr || leader->is_kiln();
    return stays ? tensor : leader->adapter().attr("adopt")(tensor);
  });
}

/// The base of kiln.Function.
class Dispatcher {
 public:
  /// Unless `direct`, even plain arguments are first given to Python.
  explicit Dispatcher(bool direct) : direct_(direct) {}

  nb::object call(nb::handle self, const nb::tuple& values, const nb::dict& keywords) {
    if (direct_ && PyDict_GET_SIZE(keywords.ptr()) == 0) {
      Inputs inputs(values.size());
      if (add_all(values, inputs)) {
        return launch(self, nb::none(), values, inputs, nb::none());
      }
    }
    return self.attr("_call_in_general")(values, keywords);
  }

  /// `values` are arrays and numbers, and `layout` is the rest of the call.
  nb::object call_flat(nb::handle self, nb::handle layout, const nb::tuple& values,
                       nb::handle results) {
    Inputs inputs(values.size());
    if (!add_all(values, inputs)) {
      throw nb::type_error("each argument must be an array or a number");
    }
    return launch(self, layout, values, inputs, results);
  }

 private:
  static bool add_all(const nb::tuple& values, Inputs& inputs) {
    for (const nb::handle value : values) {
      if (!inputs.add(value)) {
        return false;
      }
    }
    return true;
  }

  nb::object launch(nb::handle self, nb::handle layout, const nb::tuple& values, Inputs& inputs,
                    nb::handle results) {
    // Another thread may drop the route from the table while this one is without the GIL.
    const nb::object held = find_route(self, layout, values, inputs);
    const Route& route = *nb::inst_ptr<Route>(held);
    if (!results.is_none()) {
      launch_into(route, inputs, nb::cast<nb::tuple>(results));
      return nb::none();
    }
    const nb::tuple arrays = launch_for_new(route, inputs, values);
    if (!route.pack.is_none()) {
      return route.pack(arrays);
    }
    return arrays.size() == 1 ? nb::object(arrays[0]) : nb::object(arrays);
  }

  nb::object find_route(nb::handle self, nb::handle layout, const nb::tuple& values,
                        Inputs& inputs) {
    const nb::object key = layout.is_none() ? inputs.key() : nb::make_tuple(inputs.key(), layout);
    if (PyObject* known = PyDict_GetItemWithError(routes_.ptr(), key.ptr())) {
      nb::object route = nb::borrow(known);
      add_captured(*nb::inst_ptr<Route>(route), inputs);
      return route;
    }
    if (PyErr_Occurred() != nullptr) {
      throw nb::python_error();
    }
    nb::object route = make_route(self, layout, values, inputs);
    if (routes_.size() >= kRoutesKept) {
      routes_.clear();
    }
    routes_[key] = route;
    return route;
  }

  bool direct_;
  nb::dict routes_;
};

}  // namespace

void bind_dispatcher(nb::module_& module) {
  using namespace nb::literals;
  using Self = nb::pointer_and_handle<Dispatcher>;
  const nb::class_<Route> route(module, "Route");
  nb::class_<Dispatcher>(module, "Dispatcher")
      .def(nb::init<bool>())
      .def("__call__",
           [](Self self, const nb::args& values, const nb::kwargs& keywords) {
             return self.p->call(self.h, values, keywords);
           })
      .def(
          "_call_flat",
          [](Self self, nb::handle layout, const nb::tuple& values, nb::handle results) {
            return self.p->call_flat(self.h, layout, values, results);
          },
          "layout"_a.none(), "values"_a, "results"_a.none());
}

}  // namespace kiln::python
