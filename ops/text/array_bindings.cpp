#include <algorithm>
#include <array>
#include <utility>

#include "ir/text/limits.hpp"
#include "ops/call.hpp"
#include "ops/nodes.hpp"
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
  return tensor(name, "x|a axis? dtype? keepdims?", [function](In in) {
    return function(x_of(in), axes_of(in["axis"]), {dtype_of(in), keeps_dims(in)});
  });
}

Operation selection(std::string_view name, decltype(&argmax) function) {
  return tensor(name, "x|a axis? keepdims?", [function](In in) {
    return function(x_of(in), axes_of(in["axis"]), {keeps_dims(in)});
  });
}

// Of two numbers these are Python's `min` and `max`, as in `min(N, 4)`. Of a tensor, NumPy's.
Operation extreme(std::string_view name, decltype(&argmax) of_tensor, decltype(&maximum) of_two) {
  Operation operation = selection(name, of_tensor);
  operation.run = [reduce = operation.run, name, of_two](In in) {
    const bool is_pair = in["axis"].given() && Access::number(x_of(in)) != nullptr;
    if (!is_pair && in["axis"].value().is<ir::text::Array>()) {
      fail(ErrorKind::argument, "{0}: the second argument is an axis; of two tensors, use {0}imum",
           name);
    }
    return is_pair && !in["keepdims"].given() ? to_value(of_two(x_of(in), operand_of(in["axis"])))
                                              : reduce(in);
  };
  return operation;
}

Operation spread(std::string_view name, decltype(&var) function) {
  return tensor(name, "x|a axis? dtype? ddof|correction? keepdims?", [function](In in) {
    const double ddof = in["ddof"].maybe(&Argument::real).value_or(0);
    return function(converted(in["x"], in["dtype"]), axes_of(in["axis"]), {ddof, keeps_dims(in)});
  });
}

Operation scan(std::string_view name, decltype(&cumsum) function) {
  return tensor(name, "x|a axis? dtype?",
                [function](In in) { return function(x_of(in), axis_of(in), dtype_of(in)); });
}

Operation over_axes(std::string_view name, std::string_view parameters, decltype(&flip) function) {
  return tensor(name, parameters,
                [function](In in) { return function(x_of(in), axes_of(in["axis"])); });
}

Operation to_shape(std::string_view name, std::string_view parameters,
                   decltype(&reshape) function) {
  return tensor(name, parameters,
                [function](In in) { return function(x_of(in), dims_of(in["shape"])); });
}

Expr run_concatenate(In in) {
  std::vector<Expr> arrays = arrays_of(in["arrays"]);
  if (in.is_none("axis")) {
    std::ranges::transform(arrays, arrays.begin(), flattened);
  }
  return concatenate(arrays, axis_of(in).value_or(0), {});
}

// The default is the last axis, and None flattens.
Operand x_along_axis(In in) {
  return in.is_none("axis") ? Operand(flattened(x_of(in)), Operand::Location()) : x_of(in);
}

// A stable sort serves for every `kind`.
Operation ordering(std::string_view name, decltype(&sort) function) {
  return tensor(name, "x|a axis? descending? kind? stable?", [function](In in) {
    const bool descending = in["descending"].maybe(&Argument::flag).value_or(false);
    return function(x_along_axis(in), axis_of(in).value_or(-1), {descending});
  });
}

Operation filled_like(std::string_view name, int value) {
  return tensor(name, "x|a dtype?", [value](In in) {
    const Operand x = x_of(in);
    return full(x.shape(), {value, Operand::Location()}, dtype_of(in).value_or(x.dtype()));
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

// Into equal sections, or at a list of positions.
Value run_split(In in) {
  const Operand x = x_of(in);
  const Call call("split", x);
  const int axis = resolve_axis(axis_of(in).value_or(0), x.rank());
  const Argument how = in["indices_or_sections"];
  std::vector<Value> parts;
  if (how.value().as_collection() != nullptr) {
    std::optional<Dim> start;
    for (const Dim& stop : how.each(dim_of)) {
      parts.push_back(to_value(slice(x, axis, {std::exchange(start, stop), stop})));
    }
    parts.push_back(to_value(slice(x, axis, {start})));
    return ir::text::tuple_of(std::move(parts));
  }
  const std::int64_t count = how.integer();
  if (count < 1 || count > ir::text::kMaxItems) {
    how.refuse(fmt::format("from 1 to {}", ir::text::kMaxItems));
  }
  const ir::Index& whole = shape_of(x)[axis];
  const ir::Index each = ir::floor_div(whole, count);
  if (!may_match(whole, each * count)) {
    reject(ErrorKind::shape, "a size of {} does not make {} equal parts", whole.to_string(), count);
  }
  const Expr exact = matched(x, resized(shape_of(x), axis, each * count));
  for (std::int64_t part = 0; part < count; ++part) {
    parts.push_back(to_value(sliced(exact, axis, each * part, each)));
  }
  return ir::text::tuple_of(std::move(parts));
}

Value run_topk(In in) {
  const bool largest = in["largest"].maybe(&Argument::flag).value_or(true);
  const TopK top = topk(x_of(in), dim_of(in["k"]), axis_of(in).value_or(-1), {largest});
  return ir::text::tuple_of({to_value(top.values), to_value(top.indices)});
}

Expr run_arange(In in) {
  const Operand step = in["step"].maybe(operand_of).value_or(1);
  if (in["start"].given() && in["stop"].given()) {
    return arange(operand_of(in["start"]), operand_of(in["stop"]), step, dtype_of(in));
  }
  const Operand stop = operand_of(in[in["start"].given() ? "start" : "stop"]);
  return arange(Operand(0, Operand::Location()), stop, step, dtype_of(in));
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

      to_shape("reshape", "x|a shape|newshape...", reshape),
      to_shape("broadcast_to", "x|array shape...", broadcast_to),
      over_axes("transpose", "x|a axis|axes...?", transpose),
      over_axes("squeeze", "x|a axis?", squeeze),
      over_axes("expand_dims", "x|a axis", expand_dims),
      over_axes("flip", "x|m axis?", flip),
      tensor("swapaxes", "x|a axis1 axis2",
             [](In in) { return swapaxes(x_of(in), in["axis1"].axis(), in["axis2"].axis()); }),
      tensor("flatten", "x", [](In in) { return flattened(x_of(in)); }),
      {"split", "x|ary indices_or_sections axis?", run_split},
      tensor("concatenate", "arrays axis?", run_concatenate),
      tensor("stack", "arrays axis?",
             [](In in) { return stack(arrays_of(in["arrays"]), axis_of(in).value_or(0), {}); }),
      tensor("pad", "x|array pad_width mode? constant_values?", run_pad),

      tensor("take", "x|a indices axis?",
             [](In in) { return take(x_of(in), operand_of(in["indices"]), axis_of(in)); }),
      tensor("take_along_axis", "x|arr indices axis?",
             [](In in) {
               return take_along_axis(x_along_axis(in), operand_of(in["indices"]),
                                      axis_of(in).value_or(-1));
             }),
      tensor("scatter_add", "x|input axis index|indices src|source",
             [](In in) {
               return scatter_add(x_of(in), in["axis"].axis(), operand_of(in["index"]),
                                  operand_of(in["src"]));
             }),
      tensor("update_slice", "x v|update start", run_update_slice),
      ordering("sort", sort),
      ordering("argsort", argsort),
      {"topk", "x|input k axis? largest? sorted?", run_topk},

      tensor("array", "x dtype?", [](In in) { return array_of(in["x"], dtype_of(in)); }),
      tensor("arange", "start? stop? step? dtype?", run_arange),
      filled("zeros", zeros),
      filled("ones", ones),
      filled_like("zeros_like", 0),
      filled_like("ones_like", 1),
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
