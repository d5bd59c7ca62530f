// Convolution: pad, view as windows, and multiply those by the filters.
#include "ir/windows.hpp"
#include "kiln/ops.hpp"
#include "ops/call.hpp"
#include "ops/nodes.hpp"
#include "ops/products.hpp"
#include "ops/promotion.hpp"
#include "ops/shapes.hpp"

namespace kiln {

using namespace ops;
using ir::Index;
using ir::Indices;

namespace {

// A channel that meets no more filters than this has too little to share for a matmul.
constexpr std::int64_t kMostDepthwiseFilters = 8;

class Convolution {
 public:
  Convolution(const Expr& x, const Expr& weight, const Conv2dOptions& options)
      : options_(options),
        precision_({x, weight}, {.out_dtype = options.out_dtype, .tf32 = options.tf32}),
        image_(precision_.factor(x)),
        weight_(precision_.factor(weight)) {
    const std::int64_t groups = options.groups;
    if (groups < 1) {
      reject(ErrorKind::argument, "groups must be positive");
    }
    const Indices& filters = shape_of(weight);
    filters_ = ir::floor_div(filters[0], groups);
    if (filters[0].constant() && filters_ * groups != filters[0]) {
      reject(ErrorKind::shape, "{} filters do not make {} groups", filters[0].to_string(), groups);
    }
    if (!may_match(shape_of(x)[1], filters[1] * groups)) {
      reject(ErrorKind::shape, "the input has {} channels, and the weight needs {}{}",
             shape_of(x)[1].to_string(), (filters[1] * groups).to_string(),
             groups > 1 ? fmt::format(" for {} groups", groups) : "");
    }
    image_ = matched(image_, resized(shape_of(x), 1, filters[1] * groups));
    windows_ = {shape_of(x)[0], groups, filters[1], {axis_of(0), axis_of(1)}};
  }

  Expr result(const OptionalOperand& bias) const {
    const bool is_depthwise =
        windows_.channels == 1 && filters_.constant() && filters_.offset() <= kMostDepthwiseFilters;
    const Indices rows = windows_.row_shape();
    const Indices shape = {rows[0], shape_of(weight_)[0], rows[1], rows[2]};
    if (is_depthwise) {
      const Expr sums = reshaped(depthwise_sums(), shape);
      return finished(sums, bias, {shape[1], 1, 1});
    }
    // As in `linear`, the sum is rounded while it has the shape of the MatMul.
    const Expr rounded = finished(matrix_sums(), bias, {windows_.groups, 1, filters_});
    const Expr pixels = reshaped(rounded, {windows_.groups, rows[0], rows[1], rows[2], filters_});
    return reshaped(transpose(pixels, {1, 0, 4, 2, 3}), shape);
  }

 private:
  Index span_of(int which) const {
    return (shape_of(weight_)[2 + which] - 1) * options_.dilation.sizes.at(which) + 1;
  }

  // Of both ends together.
  Index padding_of(int which) const {
    return options_.same_size ? span_of(which) - 1 : Index(options_.padding.sizes.at(which)) * 2;
  }

  ir::WindowAxis axis_of(int which) const {
    const std::int64_t stride = options_.stride.sizes.at(which);
    const std::int64_t padding = options_.padding.sizes.at(which);
    const std::int64_t dilation = options_.dilation.sizes.at(which);
    if (stride < 1 || dilation < 1) {
      reject(ErrorKind::argument, "stride and dilation must be positive");
    }
    if (padding < 0) {
      reject(ErrorKind::argument, "padding can't be negative");
    }
    if (options_.same_size && (stride != 1 || padding != 0)) {
      reject(ErrorKind::argument,
             "keeping the same size needs a stride of 1, and no other padding");
    }
    const Index& size = shape_of(image_)[2 + which];
    const Index& taps = shape_of(weight_)[2 + which];
    if (taps == 0) {
      reject(ErrorKind::shape, "a filter can't be empty");
    }
    const Index filled = size + padding_of(which);
    const Index windows = ir::floor_div(filled - span_of(which), stride) + 1;
    if (ir::provably_less(windows, 1)) {
      reject(ErrorKind::shape, "a filter that spans {} does not fit in a padded size of {}",
             span_of(which).to_string(), filled.to_string());
    }
    return {size, ir::floor_div(padding_of(which), 2), windows, taps, stride, dilation};
  }

  // [images, groups, channels, windows, windows, taps, taps]
  Expr grouped_windows() const {
    Expr view = image_;
    for (const int which : {0, 1}) {
      const Index& before = windows_.axes.at(which).before;
      if (padding_of(which) != 0) {
        view = padded(view, 2 + which, before, padding_of(which) - before,
                      constant({view.dtype(), 0}));
      }
    }
    for (const int which : {0, 1}) {
      const ir::WindowAxis& axis = windows_.axes.at(which);
      Indices shape = resized(shape_of(view), 2 + which, axis.windows);
      shape.push_back(axis.taps);
      view = make(ir::Window{2 + which, axis.step, axis.dilation}, view.dtype(), shape, {view});
    }
    Indices shape = resized(shape_of(view), 1, windows_.channels);
    shape.insert(shape.begin() + 1, windows_.groups);
    return reshaped(view, shape);
  }

  Expr depthwise_sums() const {
    const Indices taps = windows_.depth_shape();
    const Expr weights = reshaped(weight_, {windows_.groups, filters_, 1, 1, taps[0], taps[1]});
    return reduced(ir::ReduceOp::sum, precision_.term(grouped_windows()) * precision_.term(weights),
                   {5, 6});
  }

  // [groups, pixels, filters]
  Expr matrix_sums() const {
    const Indices taps = windows_.depth_shape();
    const Index depth = product(taps);
    const std::vector<int> order(ir::kWindowsAsMatrices.begin(), ir::kWindowsAsMatrices.end());
    const Expr left = reshaped(transpose(grouped_windows(), order),
                               {windows_.groups, product(windows_.row_shape()), depth});
    const Expr weights = reshaped(weight_, {windows_.groups, filters_, taps[2], taps[0], taps[1]});
    return precision_.multiplied(
        left, reshaped(transpose(weights, {0, 3, 4, 2, 1}), {windows_.groups, depth, filters_}));
  }

  Expr finished(const Expr& sums, const OptionalOperand& bias, const Indices& bias_shape) const {
    if (!bias) {
      return precision_.rounded(sums);
    }
    const Index& filters = shape_of(weight_)[0];
    if (bias->rank() != 1 || !may_match(shape_of(*bias)[0], filters)) {
      reject(ErrorKind::shape, "the bias must have one value for each of the {} filters",
             filters.to_string());
    }
    if (is_float(arithmetic_dtype(*bias)) && !is_float(sums.dtype())) {
      reject(ErrorKind::dtype, "a convolution of integers takes only an integer bias");
    }
    return precision_.rounded(sums + reshaped(precision_.term(*bias), bias_shape));
  }

  const Conv2dOptions& options_;
  Precision precision_;
  Expr image_;
  Expr weight_;
  Index filters_;  ///< Of one group.
  ir::Windows windows_;
};

// `x` and `weight` have the ranks of conv2d's, but `x` may lack its batch.
Expr convolved(const Expr& x, const Expr& weight, const OptionalOperand& bias,
               const Conv2dOptions& options) {
  const bool is_single_image = x.rank() == 3;
  const Expr result =
      Convolution(is_single_image ? expand_dims(x, 0) : x, weight, options).result(bias);
  return is_single_image ? reshaped(result, without(shape_of(result), {0})) : result;
}

}  // namespace

Expr conv2d(const Operand& x, const Operand& weight, const OptionalOperand& bias,
            const Conv2dOptions& options) {
  const Call call("conv2d", x, weight, bias);
  if ((x.rank() != 3 && x.rank() != 4) || weight.rank() != 4) {
    reject(ErrorKind::shape,
           "it takes [N, C, H, W] or [C, H, W], and a weight of [filters, C / groups, h, w]");
  }
  return convolved(x, weight, bias, options);
}

Expr conv1d(const Operand& x, const Operand& weight, const OptionalOperand& bias,
            const Conv1dOptions& options) {
  const Call call("conv1d", x, weight, bias);
  if ((x.rank() != 2 && x.rank() != 3) || weight.rank() != 3) {
    reject(ErrorKind::shape,
           "it takes [N, C, L] or [C, L], and a weight of [filters, C / groups, l]");
  }
  const Expr result = convolved(expand_dims(x, -2), expand_dims(weight, -2), bias,
                                {.stride = {1, options.stride},
                                 .padding = {0, options.padding},
                                 .dilation = {1, options.dilation},
                                 .groups = options.groups,
                                 .same_size = options.same_size,
                                 .out_dtype = options.out_dtype,
                                 .tf32 = options.tf32});
  return reshaped(result, without(shape_of(result), {result.rank() - 2}));
}

}  // namespace kiln
