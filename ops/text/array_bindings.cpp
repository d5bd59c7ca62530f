#include <array>

#include "ops/call.hpp"
#include "ops/shapes.hpp"
#include "ops/text/bindings.hpp"
#include "ops/text/conversions.hpp"
#include "ops/text/subscript.hpp"

namespace kiln::ops {
namespace {

using ir::text::Operation;
using In = const ir::text::Arguments&;

Operand x_of(In in) {
  return operand_of(in["x"]);
}

std::optional<DType> dtype_of(In in) {
  return in["dtype"].maybe(&Argument::dtype);
}

std::optional<int> axis_of(In in) {
  return in["axis"].maybe(&Argument::axis);
}

bool keeps_dims(In in) {
  return in["keepdims"].maybe(&Argument::flag).value_or(false);
}

// An operation whose result is one tensor.
template <class Build>
Operation tensor(std::string_view name, std::string_view parameters, Build build) {
  return {name, parameters, [build](In in) { return to_value(build(in)); }};
}

Operation total(std::string_view name, decltype(&sum) function) {
  return tensor(name, "x axis? dtype? keepdims?", [function](In in) {
    return function(x_of(in), axes_of(in["axis"]), {dtype_of(in), keeps_dims(in)});
  });
}

Operation selection(std::string_view name, decltype(&argmax) function) {
  return tensor(name, "x axis? keepdims?", [function](In in) {
    return function(x_of(in), axes_of(in["axis"]), {keeps_dims(in)});
  });
}

// Of two numbers these are Python's `min` and `max`, as in `min(N, 4)`. Of a tensor, NumPy's.
Operation extreme(std::string_view name, decltype(&argmax) of_tensor, decltype(&maximum) of_two) {
  Operation operation = selection(name, of_tensor);
  operation.run = [reduce = operation.run, of_two](In in) {
    const bool is_pair = in["axis"].given() && Access::number(x_of(in)) != nullptr;
    return is_pair && !in["keepdims"].given() ? to_value(of_two(x_of(in), operand_of(in["axis"])))
                                              : reduce(in);
  };
  return operation;
}

Operation spread(std::string_view name, decltype(&var) function) {
  return tensor(name, "x axis? ddof|correction? keepdims?", [function](In in) {
    const double ddof = in["ddof"].maybe(&Argument::real).value_or(0);
    return function(x_of(in), axes_of(in["axis"]), {ddof, keeps_dims(in)});
  });
}

Operation scan(std::string_view name, decltype(&cumsum) function) {
  return tensor(name, "x axis? dtype?",
                [function](In in) { return function(x_of(in), axis_of(in), dtype_of(in)); });
}

Operation over_axes(std::string_view name, std::string_view parameters, decltype(&flip) function) {
  return tensor(name, parameters,
                [function](In in) { return function(x_of(in), axes_of(in["axis"])); });
}

Operation to_shape(std::string_view name, decltype(&reshape) function) {
  return tensor(name, "x shape|newshape...",
                [function](In in) { return function(x_of(in), dims_of(in["shape"])); });
}

Operation join(std::string_view name, decltype(&stack) function) {
  return tensor(name, "arrays axis?", [function](In in) {
    return function(arrays_of(in["arrays"]), axis_of(in).value_or(0), {});
  });
}

Operation ordering(std::string_view name, decltype(&sort) function) {
  return tensor(name, "x axis? descending?", [function](In in) {
    const bool descending = in["descending"].maybe(&Argument::flag).value_or(false);
    return function(x_of(in), {axis_of(in).value_or(-1), descending});
  });
}

Operation filled(std::string_view name, decltype(&zeros) function) {
  return tensor(name, "shape dtype?", [function](In in) {
    return function(dims_of(in["shape"]), dtype_of(in).value_or(f32), {});
  });
}

Operation random(std::string_view name, decltype(&random_uniform) function) {
  return tensor(name, "seed shape dtype?", [function](In in) {
    return function(operand_of(in["seed"]), dims_of(in["shape"]), dtype_of(in).value_or(f32));
  });
}

PadWidth pad_width_of(const Argument& argument) {
  const std::vector<Dim> widths = argument.each(dim_of);
  if (widths.empty() || widths.size() > 2) {
    argument.refuse("a width or a (before, after) pair, or one of those an axis");
  }
  return {widths.front(), widths.back()};
}

Expr run_pad(In in) {
  constexpr std::array<std::string_view, 4> kModes = {"constant", "edge", "reflect", "wrap"};
  const Argument widths = in["pad_width"];
  const std::vector<Argument> items = widths.items();
  const bool is_nested = items.empty() || items.front().value().as_collection() != nullptr;
  const auto mode = static_cast<PadMode>(in["mode"].given() ? in["mode"].choice(kModes) : 0);
  return pad(x_of(in), is_nested ? widths.each(pad_width_of) : std::vector{pad_width_of(widths)},
             {mode, in["constant_values"].maybe(operand_of)});
}

Expr run_update_slice(In in) {
  std::vector<Operand> start = in["start"].each(operand_of);
  if (start.size() == 1 && start.front().rank() == 1) {
    const Operand vector = start.front();
    const std::int64_t count = vector.shape(0).constant().value_or(-1);
    if (count < 0 || count > x_of(in).rank()) {
      in["start"].refuse("at most one integer an axis");
    }
    start.clear();
    for (std::int64_t i = 0; i < count; ++i) {
      start.emplace_back(take(vector, i));
    }
  }
  return update_slice(x_of(in), operand_of(in["v"]), start);
}

Value run_topk(In in) {
  const bool largest = in["largest"].maybe(&Argument::flag).value_or(true);
  const TopK top = topk(x_of(in), dim_of(in["k"]), {axis_of(in).value_or(-1), largest});
  return ir::text::tuple_of({to_value(top.values), to_value(top.indices)});
}

Expr run_arange(In in) {
  const Operand first = operand_of(in["start"]);
  const Operand step = in["step"].maybe(operand_of).value_or(1);
  if (in["stop"].given()) {
    return arange(first, operand_of(in["stop"]), step, dtype_of(in));
  }
  return arange(Operand(0, Operand::Location()), first, step, dtype_of(in));
}

// A list is cast item by item, so that a literal is rounded only once.
Expr array_of(const Argument& values, std::optional<DType> dtype) {
  if (dtype && values.value().as_collection() != nullptr) {
    return stack(values.each([&](const Argument& item) { return array_of(item, dtype); }), 0, {});
  }
  const Operand array = operand_of(values);
  return astype(array, dtype.value_or(array.dtype()));
}

Value shape_tuple(In in) {
  const ir::Indices shape = shape_of(x_of(in));
  return ir::text::tuple_of({shape.begin(), shape.end()});
}

Value length(In in) {
  if (const ir::text::Sequence* collection = in["x"].value().as_collection()) {
    return ir::Index(std::ssize(collection->items()));
  }
  return Access::index(x_of(in).shape(0, {}));
}

}  // namespace

Bindings array_bindings() {
  return {
      total("sum", sum),
      total("prod", prod),
      total("mean", mean),
      extreme("max", max, maximum),
      extreme("min", min, minimum),
      selection("any", any),
      selection("all", all),
      selection("argmax", argmax),
      selection("argmin", argmin),
      spread("var", var),
      spread("std", stddev),
      scan("cumsum", cumsum),
      scan("cumprod", cumprod),

      to_shape("reshape", reshape),
      to_shape("broadcast_to", broadcast_to),
      over_axes("transpose", "x axis|axes...?", transpose),
      over_axes("squeeze", "x axis?", squeeze),
      over_axes("expand_dims", "x axis", expand_dims),
      over_axes("flip", "x axis?", flip),
      tensor("swapaxes", "x axis1 axis2",
             [](In in) { return swapaxes(x_of(in), in["axis1"].axis(), in["axis2"].axis()); }),
      join("concatenate", concatenate),
      join("stack", stack),
      tensor("pad", "x pad_width mode? constant_values?", run_pad),

      tensor("take", "x indices axis?",
             [](In in) { return take(x_of(in), operand_of(in["indices"]), axis_of(in)); }),
      tensor("take_along_axis", "x indices axis?",
             [](In in) {
               return take_along_axis(x_of(in), operand_of(in["indices"]),
                                      axis_of(in).value_or(-1));
             }),
      tensor("scatter_add", "x axis index|indices src|source",
             [](In in) {
               return scatter_add(x_of(in), in["axis"].axis(), operand_of(in["index"]),
                                  operand_of(in["src"]));
             }),
      tensor("update_slice", "x v|update start", run_update_slice),
      ordering("sort", sort),
      ordering("argsort", argsort),
      {"topk", "x k axis? largest?", run_topk},

      tensor("array", "x dtype?", [](In in) { return array_of(in["x"], dtype_of(in)); }),
      tensor("arange", "start stop? step? dtype?", run_arange),
      filled("zeros", zeros),
      filled("ones", ones),
      tensor("full", "shape fill_value dtype?",
             [](In in) {
               return full(dims_of(in["shape"]), operand_of(in["fill_value"]), dtype_of(in));
             }),
      random("random_uniform", random_uniform),
      random("random_normal", random_normal),

      tensor("[]", "x index", [](In in) { return subscript(x_of(in), in["index"]); }),
      tensor(".T", "x", [](In in) { return transpose(x_of(in)); }),
      {".shape", "x", shape_tuple},
      {".dtype", "x", [](In in) -> Value { return ir::text::Type{x_of(in).dtype()}; }},
      {".ndim", "x", [](In in) -> Value { return ir::Index(x_of(in).rank()); }},
      {".size", "x", [](In in) -> Value { return Access::index(x_of(in).size()); }},
      {"len", "x", length},
  };
}

}  // namespace kiln::ops
