// Normalisations. Each works in f32 or f64 and rounds once, to the dtype of its first operand.
#include "kiln/ops.hpp"
#include "ops/call.hpp"
#include "ops/nodes.hpp"
#include "ops/promotion.hpp"
#include "ops/shapes.hpp"

namespace kiln {

using namespace ops;

namespace {

// A vector with one value for each position along `axis` of `wide`, made ready to meet it.
std::optional<Expr> per_channel(const OptionalOperand& values, const Expr& wide, int axis) {
  if (!values) {
    return std::nullopt;
  }
  const ir::Index& size = shape_of(wide)[axis];
  const Expr vector = cast(matched(*values, {size}), wide.dtype());
  return reshaped(vector, along(0, wide.rank() - axis, size));
}

Expr inverse_deviation(const Expr& variance, const Expr& eps) {
  if (eps.rank() != 0) {
    reject(ErrorKind::shape, "eps must be one value, not {}", ir::type_of(*Access::node(eps)));
  }
  return rsqrt(variance + cast(eps, variance.dtype()));
}

Expr unit_scaled(const Expr& x, const std::vector<int>& axes, const Expr& eps) {
  return x * inverse_deviation(averaged(x * x, axes), eps);
}

// The variance comes from the deviations, not from the mean square, which would cancel.
Expr standardised(const Expr& x, const std::vector<int>& axes, const Expr& eps) {
  return unit_scaled(x - averaged(x, axes), axes, eps);
}

Expr affine(const Expr& x, int axis, const OptionalOperand& weight, const OptionalOperand& bias) {
  const std::optional<Expr> scale = per_channel(weight, x, axis);
  const std::optional<Expr> shift = per_channel(bias, x, axis);
  if (scale && shift) {
    return elementwise(ir::ElementOp::fma, {x, *scale, *shift});
  }
  if (scale) {
    return x * *scale;
  }
  return shift ? x + *shift : x;
}

}  // namespace

Expr layer_norm(const Operand& x, const OptionalOperand& weight, const OptionalOperand& bias,
                const Operand& eps) {
  const Call call("layer_norm", x, weight, bias);
  const int axis = resolve_axis(-1, x.rank());
  const Expr normal = standardised(widened(x), {axis}, eps);
  return cast(affine(normal, axis, weight, bias), float_dtype(x.dtype()));
}

Expr rms_norm(const Operand& x, const OptionalOperand& weight, const Operand& eps) {
  const Call call("rms_norm", x, weight);
  const int axis = resolve_axis(-1, x.rank());
  const Expr normal = unit_scaled(widened(x), {axis}, eps);
  return cast(affine(normal, axis, weight, {}), float_dtype(x.dtype()));
}

Expr batch_norm(const Operand& x, const OptionalOperand& running_mean,
                const OptionalOperand& running_var, const BatchNormOptions& options) {
  const Call call("batch_norm", x, running_mean, running_var, options.weight, options.bias);
  const int channels = resolve_axis(1, x.rank());
  const Expr wide = widened(x);
  const auto finished = [&](const Expr& normal) {
    return cast(affine(normal, channels, options.weight, options.bias), float_dtype(x.dtype()));
  };
  const std::optional<Expr> center = per_channel(running_mean, wide, channels);
  const std::optional<Expr> variance = per_channel(running_var, wide, channels);
  if (options.training) {
    std::vector<int> axes = resolve_axes({}, x.rank());
    std::erase(axes, channels);
    return finished(standardised(wide, axes, options.eps));
  }
  if (!center || !variance) {
    reject(ErrorKind::argument, "it needs running_mean and running_var unless it is training");
  }
  return finished((wide - *center) * inverse_deviation(*variance, options.eps));
}

Expr group_norm(const Operand& x, std::int64_t num_groups, const OptionalOperand& weight,
                const OptionalOperand& bias, const Operand& eps) {
  const Call call("group_norm", x, weight, bias);
  const int channels = resolve_axis(1, x.rank());
  const ir::Indices& shape = shape_of(x);
  if (num_groups < 1) {
    reject(ErrorKind::argument, "num_groups must be positive");
  }
  if (ir::floor_mod(shape[channels], num_groups).constant().value_or(0) != 0) {
    reject(ErrorKind::shape, "{} channels do not make {} groups", shape[channels].to_string(),
           num_groups);
  }
  const ir::Index each =
      ir::floor_div(shape[channels], num_groups) * ir::product(std::span(shape).subspan(2));
  const Expr normal = standardised(reshaped(widened(x), {shape[0], num_groups, each}), {2}, eps);
  return cast(affine(reshaped(normal, shape), channels, weight, bias), float_dtype(x.dtype()));
}

}  // namespace kiln
