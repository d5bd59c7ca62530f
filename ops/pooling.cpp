// Pooling: pad, view as windows, and reduce them.
#include <limits>

#include "kiln/ops.hpp"
#include "ops/call.hpp"
#include "ops/nodes.hpp"
#include "ops/number.hpp"
#include "ops/promotion.hpp"
#include "ops/shapes.hpp"

namespace kiln {

using namespace ops;
using ir::Index;

namespace {

// How the windows lie along one axis.
struct Sweep {
  int axis;
  std::int64_t kernel;
  std::int64_t stride;
  std::int64_t padding;
  std::int64_t dilation;
  Index size;
  Index windows;
  Index overhang;  ///< Enough padding after the axis for the last window.
};

Sweep sweep_of(const Expr& x, int which, Size2d kernel_size, const MaxPoolOptions& options) {
  if (x.rank() < 2) {
    reject(ErrorKind::shape, "it needs a height and a width");
  }
  Sweep sweep = {.axis = x.rank() - 2 + which,
                 .kernel = kernel_size.sizes.at(which),
                 .stride = options.stride.value_or(kernel_size).sizes.at(which),
                 .padding = options.padding.sizes.at(which),
                 .dilation = options.dilation.sizes.at(which)};
  if (sweep.kernel < 1 || sweep.stride < 1 || sweep.dilation < 1) {
    reject(ErrorKind::argument, "kernel_size, stride and dilation must be positive");
  }
  if (sweep.padding < 0 || sweep.padding > sweep.kernel / 2) {
    reject(ErrorKind::argument, "padding must be between 0 and half of kernel_size");
  }
  sweep.size = shape_of(x)[sweep.axis];
  const Index span = Index(sweep.dilation) * (sweep.kernel - 1) + 1;
  const Index filled = sweep.size + sweep.padding;
  const Index spare = Index(sweep.padding) + (options.ceil_mode ? sweep.stride - 1 : 0);
  sweep.windows = ir::floor_div(filled + spare - span, sweep.stride) + 1;
  if (options.ceil_mode) {
    // No window may start in the padding at the end.
    sweep.windows = ir::min(sweep.windows, ir::ceil_div(filled, sweep.stride));
  }
  if (ir::provably_less(sweep.windows, 1)) {
    reject(ErrorKind::shape, "a window of {} does not fit in axis {}", span.to_string(),
           sweep.axis);
  }
  const Index needed = (sweep.windows - 1) * sweep.stride + span - filled;
  sweep.overhang = needed.constant() ? ir::max(needed, 0) : spare;
  return sweep;
}

std::array<Sweep, 2> sweeps_of(const Expr& x, Size2d kernel_size, const MaxPoolOptions& options) {
  return {sweep_of(x, 0, kernel_size, options), sweep_of(x, 1, kernel_size, options)};
}

Expr pooled(ir::ReduceOp op, const Expr& x, const std::array<Sweep, 2>& sweeps, const Expr& fill) {
  Expr windows = x;
  for (const Sweep& sweep : sweeps) {
    windows = padded(windows, sweep.axis, sweep.padding, sweep.overhang, fill);
  }
  for (const Sweep& sweep : sweeps) {
    ir::Indices shape = resized(shape_of(windows), sweep.axis, sweep.windows);
    shape.emplace_back(sweep.kernel);
    windows =
        make(ir::Window{sweep.axis, sweep.stride, sweep.dilation}, x.dtype(), shape, {windows});
  }
  const std::vector<int> axes = {x.rank(), x.rank() + 1};
  return reshaped(reduced(op, windows, axes), without(shape_of(windows), axes));
}

// How many elements of each window count towards its average.
Expr counted(const Sweep& sweep, const AvgPoolOptions& options) {
  const std::int64_t margin = options.count_include_pad ? sweep.padding : 0;
  if (margin == sweep.padding && !options.ceil_mode) {
    return number(sweep.kernel);
  }
  const Expr first = iota(sweep.windows) * sweep.stride - sweep.padding;
  const Expr count =
      minimum(first + sweep.kernel, number(sweep.size + margin)) - maximum(first, -margin);
  return cast(count, i32);
}

// The windows of adaptive pooling, as `[..., windows, taps, windows, taps]`.
struct AdaptiveWindows {
  Expr values;
  Expr count;                  ///< Of each window's own elements. It broadcasts to `values`.
  std::optional<Expr> is_own;  ///< Likewise. A short window repeats its last element.
};

AdaptiveWindows adaptive_windows(const Expr& x, Size2d output_size) {
  if (x.rank() < 2) {
    reject(ErrorKind::shape, "it needs a height and a width");
  }
  AdaptiveWindows result = {x, number(1)};
  for (const int which : {1, 0}) {
    const int axis = x.rank() - 2 + which;
    const Index& size = shape_of(x)[axis];
    const std::int64_t windows = output_size.sizes.at(which);
    if (windows < 1) {
      reject(ErrorKind::argument, "output_size must be positive");
    }
    if (size == 0) {
      reject(ErrorKind::shape, "axis {} is empty", axis);
    }
    if (ir::floor_mod(size, windows) == 0) {
      ir::Indices shape = resized(shape_of(result.values), axis, ir::floor_div(size, windows));
      result.count = result.count * number(shape[axis]);
      shape.insert(shape.begin() + axis, windows);
      result.values = reshaped(result.values, shape);
      continue;
    }
    const Expr window = expand_dims(iota(windows), 1);
    const Expr first = floor_divide(window * number(size), windows);
    const Expr end = floor_divide((window + 1) * number(size) + (windows - 1), windows);
    const Expr taps = first + iota(ir::ceil_div(size, windows) + 1);
    result.values = take(result.values, minimum(taps, end - 1), axis);
    const auto placed = [&](const Expr& part) {
      return which == 0 ? expand_dims(part, {2, 3}) : part;
    };
    result.count = result.count * cast(placed(end - first), i32);
    result.is_own = result.is_own ? *result.is_own & placed(taps < end) : placed(taps < end);
  }
  return result;
}

std::vector<int> adaptive_taps(const Expr& x) {
  return {x.rank() - 1, x.rank() + 1};
}

}  // namespace

Expr max_pool2d(const Operand& x, Size2d kernel_size, const MaxPoolOptions& options) {
  const Call call("max_pool2d", x);
  const Expr values = cast(x, working_dtype(arithmetic_dtype(x)));
  // The cast of -inf saturates to an integer dtype's lowest value.
  const Operand lowest = -std::numeric_limits<double>::infinity();
  return cast(pooled(ir::ReduceOp::max, values, sweeps_of(x, kernel_size, options), lowest),
              x.dtype());
}

Expr avg_pool2d(const Operand& x, Size2d kernel_size, const AvgPoolOptions& options) {
  const Call call("avg_pool2d", x);
  if (options.divisor_override == 0) {
    reject(ErrorKind::argument, "divisor_override can't be 0");
  }
  const std::array<Sweep, 2> sweeps = sweeps_of(
      x, kernel_size,
      {.stride = options.stride, .padding = options.padding, .ceil_mode = options.ceil_mode});
  const Expr sums = pooled(ir::ReduceOp::sum, widened(x), sweeps, Operand(0));
  const Expr rows = counted(sweeps[0], options);
  const Expr divisor = options.divisor_override ? number(*options.divisor_override)
                                                : (is_number(rows) ? rows : expand_dims(rows, 1)) *
                                                      counted(sweeps[1], options);
  return cast(sums / divisor, float_dtype(x.dtype()));
}

Expr adaptive_max_pool2d(const Operand& x, Size2d output_size) {
  const Call call("adaptive_max_pool2d", x);
  return max(adaptive_windows(x, output_size).values, adaptive_taps(x));
}

Expr adaptive_avg_pool2d(const Operand& x, Size2d output_size) {
  const Call call("adaptive_avg_pool2d", x);
  const AdaptiveWindows windows = adaptive_windows(widened(x), output_size);
  const Expr terms = windows.is_own ? where(*windows.is_own, windows.values, 0) : windows.values;
  const Expr means = reduced(ir::ReduceOp::sum, terms, adaptive_taps(x)) / windows.count;
  return reshaped(cast(means, float_dtype(x.dtype())), without(shape_of(means), adaptive_taps(x)));
}

}  // namespace kiln
