// The operations. Names, arguments and results are NumPy's, or PyTorch's where NumPy has none.
// docs/language.md describes each, and docs/numbers.md their dtypes and rounding.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <source_location>
#include <string_view>
#include <utility>
#include <vector>

#include "kiln/dtype.hpp"
#include "kiln/export.h"
#include "kiln/expr.hpp"

namespace kiln {

/// One axis, several, or by default all of them.
struct Axes {
  Axes() = default;
  Axes(int axis) : list(std::vector{axis}) {}
  Axes(std::initializer_list<int> axes) : list(axes) {}
  Axes(std::vector<int> axes) : list(std::move(axes)) {}

  std::optional<std::vector<int>> list;
};

using OptionalOperand = std::optional<Operand>;

// Elementwise

KILN_API Expr abs(const Operand& x);
KILN_API Expr sign(const Operand& x);
KILN_API Expr negative(const Operand& x);
KILN_API Expr reciprocal(const Operand& x);
KILN_API Expr floor(const Operand& x);
KILN_API Expr ceil(const Operand& x);
KILN_API Expr round(const Operand& x);
KILN_API Expr sqrt(const Operand& x);
KILN_API Expr rsqrt(const Operand& x);
KILN_API Expr exp(const Operand& x);
KILN_API Expr exp2(const Operand& x);
KILN_API Expr expm1(const Operand& x);
KILN_API Expr log(const Operand& x);
KILN_API Expr log2(const Operand& x);
KILN_API Expr log10(const Operand& x);
KILN_API Expr log1p(const Operand& x);
KILN_API Expr sin(const Operand& x);
KILN_API Expr cos(const Operand& x);
KILN_API Expr tan(const Operand& x);
KILN_API Expr arcsin(const Operand& x);
KILN_API Expr arccos(const Operand& x);
KILN_API Expr arctan(const Operand& x);
KILN_API Expr sinh(const Operand& x);
KILN_API Expr cosh(const Operand& x);
KILN_API Expr tanh(const Operand& x);
KILN_API Expr arcsinh(const Operand& x);
KILN_API Expr arccosh(const Operand& x);
KILN_API Expr arctanh(const Operand& x);
KILN_API Expr erf(const Operand& x);
KILN_API Expr isnan(const Operand& x);
KILN_API Expr isinf(const Operand& x);
KILN_API Expr isfinite(const Operand& x);

KILN_API Expr floor_divide(const Operand& a, const Operand& b);
KILN_API Expr fmod(const Operand& a, const Operand& b);
KILN_API Expr power(const Operand& a, const Operand& b);
KILN_API Expr arctan2(const Operand& a, const Operand& b);
KILN_API Expr maximum(const Operand& a, const Operand& b);
KILN_API Expr minimum(const Operand& a, const Operand& b);
KILN_API Expr clip(const Operand& x, const OptionalOperand& min, const OptionalOperand& max);
KILN_API Expr where(const Operand& condition, const Operand& a, const Operand& b);

KILN_API Expr astype(const Operand& x, DType dtype);
/// The same bits as another dtype of the same width.
KILN_API Expr bitcast(const Operand& x, DType dtype);

// Reductions and scans

struct ReduceOptions {
  bool keepdims = false;
};

struct SumOptions {
  std::optional<DType> dtype;  ///< The operand is cast to this first, and the result has it.
  bool keepdims = false;
};

struct VarianceOptions {
  double ddof = 0;  ///< The divisor is the number of elements less this.
  bool keepdims = false;
};

KILN_API Expr sum(const Operand& x, const Axes& axis = {}, const SumOptions& options = {});
KILN_API Expr prod(const Operand& x, const Axes& axis = {}, const SumOptions& options = {});
KILN_API Expr mean(const Operand& x, const Axes& axis = {}, const SumOptions& options = {});
KILN_API Expr max(const Operand& x, const Axes& axis = {}, const ReduceOptions& options = {});
KILN_API Expr min(const Operand& x, const Axes& axis = {}, const ReduceOptions& options = {});
KILN_API Expr any(const Operand& x, const Axes& axis = {}, const ReduceOptions& options = {});
KILN_API Expr all(const Operand& x, const Axes& axis = {}, const ReduceOptions& options = {});
KILN_API Expr argmax(const Operand& x, const Axes& axis = {}, const ReduceOptions& options = {});
KILN_API Expr argmin(const Operand& x, const Axes& axis = {}, const ReduceOptions& options = {});
KILN_API Expr var(const Operand& x, const Axes& axis = {}, const VarianceOptions& options = {});
/// NumPy's `std`, a name that C++ has taken.
KILN_API Expr stddev(const Operand& x, const Axes& axis = {}, const VarianceOptions& options = {});

/// With no axis, these run over the flattened operand.
KILN_API Expr cumsum(const Operand& x, std::optional<int> axis = {},
                     std::optional<DType> dtype = {});
KILN_API Expr cumprod(const Operand& x, std::optional<int> axis = {},
                      std::optional<DType> dtype = {});

// Matrix products

struct MatmulOptions {
  /// By default that of the operands, but i32 for i8 and f32 for fp8. The sum is rounded only once.
  std::optional<DType> out_dtype;
  bool tf32 = false;  ///< Lets f32 operands lose all but 10 bits of their fractions, for speed.
};

KILN_API Expr matmul(const Operand& a, const Operand& b, const MatmulOptions& options = {});
/// `matmul(x, transpose(weight)) + bias`, rounded once.
KILN_API Expr linear(const Operand& x, const Operand& weight, const OptionalOperand& bias = {},
                     const MatmulOptions& options = {});
KILN_API Expr dot(const Operand& a, const Operand& b, const MatmulOptions& options = {});
KILN_API Expr outer(const Operand& a, const Operand& b);
KILN_API Expr einsum(std::string_view subscripts, const std::vector<Expr>& operands,
                     const MatmulOptions& options = {},
                     std::source_location where = std::source_location::current());

// Quantisation. A scale or an offset has rank 0, or the rank of the values and, along the last
// axis, one element for each group of them; its other axes broadcast.

/// `(x - offset) / scale`, rounded to the nearest value of `dtype`: i8, i4 or an fp8.
KILN_API Expr quantize(const Operand& x, const Operand& scale, DType dtype,
                       const OptionalOperand& offset = {});
/// `q * scale + offset` in f32, rounded once to `out_dtype`, which by default is that of `scale`.
KILN_API Expr dequantize(const Operand& q, const Operand& scale, const OptionalOperand& offset = {},
                         std::optional<DType> out_dtype = {});

// Views and joins

/// One size may be -1, which stands for what is left.
KILN_API Expr reshape(const Operand& x, const Dims& shape);
/// By default it reverses the axes.
KILN_API Expr transpose(const Operand& x, const Axes& axes = {});
KILN_API Expr swapaxes(const Operand& x, int axis1, int axis2);
KILN_API Expr broadcast_to(const Operand& x, const Dims& shape);
KILN_API Expr squeeze(const Operand& x, const Axes& axis = {});
KILN_API Expr expand_dims(const Operand& x, const Axes& axis);
KILN_API Expr flip(const Operand& x, const Axes& axis = {});

/// Python's `start:stop:step`.
struct SliceBounds {
  std::optional<Dim> start;
  std::optional<Dim> stop;
  std::int64_t step = 1;
};

/// `slice(x, 1, {.start = 1, .stop = -1})` is Python's `x[:, 1:-1]`.
KILN_API Expr slice(const Operand& x, int axis, const SliceBounds& bounds);

KILN_API Expr concatenate(const std::vector<Expr>& arrays, int axis = 0,
                          std::source_location where = std::source_location::current());
KILN_API Expr stack(const std::vector<Expr>& arrays, int axis = 0,
                    std::source_location where = std::source_location::current());

enum class PadMode : std::uint8_t { constant, edge, reflect, wrap };

struct PadWidth {
  Dim before = 0;
  Dim after = 0;
};

struct PadOptions {
  PadMode mode = PadMode::constant;
  OptionalOperand constant_values;  ///< Of rank 0. The default is 0.
};

/// `widths` has one entry an axis, or one for them all.
KILN_API Expr pad(const Operand& x, const std::vector<PadWidth>& widths,
                  const PadOptions& options = {});

// Indexing and sorting

/// With no axis it reads the flattened operand. If `indices` is a number or a Dim, this is a view.
KILN_API Expr take(const Operand& x, const Operand& indices, std::optional<int> axis = {});
KILN_API Expr take_along_axis(const Operand& x, const Operand& indices, int axis = -1);
/// The rows of `weight` that `indices` names. Here a negative index is out of range.
KILN_API Expr embedding(const Operand& indices, const Operand& weight);
/// `x`, with each element of `source` added at the position along `axis` that `indices` gives.
KILN_API Expr scatter_add(const Operand& x, int axis, const Operand& indices,
                          const Operand& source);
/// `x`, with `update` written at `start`: rank-0 integers for the leading axes, and 0 for the rest.
KILN_API Expr update_slice(const Operand& x, const Operand& update,
                           const std::vector<Operand>& start);

struct SortOptions {
  bool descending = false;
};

struct TopKOptions {
  bool largest = true;
};

struct TopK {
  Expr values;
  Expr indices;
};

/// These are stable, and take NaN for the largest value.
KILN_API Expr sort(const Operand& x, int axis = -1, const SortOptions& options = {});
KILN_API Expr argsort(const Operand& x, int axis = -1, const SortOptions& options = {});
KILN_API TopK topk(const Operand& x, const Dim& k, int axis = -1, const TopKOptions& options = {});

// New tensors

/// The arguments are numbers or Dims. The default dtype is i64, or f32 if one of them is a float.
KILN_API Expr arange(const Operand& stop, std::optional<DType> dtype = {});
KILN_API Expr arange(const Operand& start, const Operand& stop, const Operand& step = 1,
                     std::optional<DType> dtype = {});
KILN_API Expr zeros(const Dims& shape, DType dtype = f32,
                    std::source_location where = std::source_location::current());
KILN_API Expr ones(const Dims& shape, DType dtype = f32,
                   std::source_location where = std::source_location::current());
KILN_API Expr full(const Dims& shape, const Operand& value, std::optional<DType> dtype = {});

/// Each element depends only on `seed`, a rank-0 integer, and on its own row-major position.
/// Uniform numbers lie in [0, 1) and are the same, bit for bit, on every device.
KILN_API Expr random_uniform(const Operand& seed, const Dims& shape, DType dtype = f32);
KILN_API Expr random_normal(const Operand& seed, const Dims& shape, DType dtype = f32);

// Neural networks

enum class GeluApproximation : std::uint8_t { none, tanh };

struct GeluOptions {
  GeluApproximation approximate = GeluApproximation::none;
};

KILN_API Expr relu(const Operand& x);
KILN_API Expr sigmoid(const Operand& x);
KILN_API Expr silu(const Operand& x);
KILN_API Expr gelu(const Operand& x, const GeluOptions& options = {});
KILN_API Expr softmax(const Operand& x, int axis = -1);
KILN_API Expr log_softmax(const Operand& x, int axis = -1);

/// Both normalise the last axis.
KILN_API Expr layer_norm(const Operand& x, const OptionalOperand& weight = {},
                         const OptionalOperand& bias = {}, const Operand& eps = 1e-5);
KILN_API Expr rms_norm(const Operand& x, const OptionalOperand& weight = {},
                       const Operand& eps = 1e-6);

struct BatchNormOptions {
  OptionalOperand weight;
  OptionalOperand bias;
  bool training = false;  ///< Use the batch's own statistics. The running ones are not updated.
  Operand eps = 1e-5;
};

/// Normalises each channel, which is axis 1.
KILN_API Expr batch_norm(const Operand& x, const OptionalOperand& running_mean,
                         const OptionalOperand& running_var, const BatchNormOptions& options = {});

/// Normalises each of `num_groups` runs of channels, which are axis 1, with the axes after it.
KILN_API Expr group_norm(const Operand& x, std::int64_t num_groups,
                         const OptionalOperand& weight = {}, const OptionalOperand& bias = {},
                         const Operand& eps = 1e-5);

/// A height and a width, or one number for both.
struct Size2d {
  Size2d(std::int64_t both) : sizes{both, both} {}
  Size2d(std::int64_t height, std::int64_t width) : sizes{height, width} {}

  std::array<std::int64_t, 2> sizes;
};

struct MaxPoolOptions {
  std::optional<Size2d> stride;  ///< The default is the kernel's size.
  Size2d padding = 0;
  Size2d dilation = 1;
  bool ceil_mode = false;
};

struct AvgPoolOptions {
  std::optional<Size2d> stride;  ///< The default is the kernel's size.
  Size2d padding = 0;
  bool ceil_mode = false;
  bool count_include_pad = true;
  std::optional<std::int64_t> divisor_override;
};

/// Both pool the last two axes.
KILN_API Expr max_pool2d(const Operand& x, Size2d kernel_size, const MaxPoolOptions& options = {});
KILN_API Expr avg_pool2d(const Operand& x, Size2d kernel_size, const AvgPoolOptions& options = {});

/// These choose the windows that give `output_size`. With a size of 1, that is global pooling.
KILN_API Expr adaptive_max_pool2d(const Operand& x, Size2d output_size);
KILN_API Expr adaptive_avg_pool2d(const Operand& x, Size2d output_size);

template <class Size>
struct ConvOptions {
  Size stride = 1;
  Size padding = 0;
  Size dilation = 1;
  std::int64_t groups = 1;
  bool same_size = false;          ///< PyTorch's `padding="same"`.
  std::optional<DType> out_dtype;  ///< This and `tf32` are as in MatmulOptions.
  bool tf32 = false;
};

using Conv1dOptions = ConvOptions<std::int64_t>;
using Conv2dOptions = ConvOptions<Size2d>;

/// `x` is `[N, C, H, W]` or `[C, H, W]`, and `weight` is `[filters, C / groups, h, w]`. Either may
/// lie in memory in any order. The sum, with the bias, is rounded once.
KILN_API Expr conv2d(const Operand& x, const Operand& weight, const OptionalOperand& bias = {},
                     const Conv2dOptions& options = {});
/// The same without the heights.
KILN_API Expr conv1d(const Operand& x, const Operand& weight, const OptionalOperand& bias = {},
                     const Conv1dOptions& options = {});

}  // namespace kiln
