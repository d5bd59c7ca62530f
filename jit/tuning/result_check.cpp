#include "jit/tuning/result_check.hpp"

#include <algorithm>
#include <cmath>

#include "base/elements.hpp"
#include "base/error.hpp"
#include "kiln/ops.hpp"

namespace kiln::detail {
namespace {

// Relative to an element's size plus the typical size. A first product of scratch data is exact, so
// this is for what follows it: a few roundings of the narrowest float on the way, for each product.
double tolerance_for(const ir::Graph& graph) {
  constexpr double kLoosest = 0x1p-2;
  double each = 0x1p-36;
  int products = 0;
  for (const ir::NodePtr& node : ir::topological_order(graph.outputs)) {
    const auto* product = node->as<ir::MatMul>();
    products += product != nullptr ? 1 : 0;
    if (is_small_float(node->dtype) || (product != nullptr && product->tf32)) {
      each = 0x1p-5;
    } else if (node->dtype == f32) {
      each = std::max(each, 0x1p-12);
    }
  }
  return std::min(each * std::sqrt(products), kLoosest);
}

// The mean, but for what is far above the geometric mean, such as the filler of a mask.
Expr typical_size(const Expr& sizes) {
  constexpr int kOutlierRatio = 64;
  const Expr logarithms = where(sizes > 0, log2(sizes), 0);
  const Expr geometric = exp2(sum(logarithms) / maximum(sum(sizes > 0), 1));
  return mean(where(sizes <= geometric * kOutlierRatio, sizes, 0));
}

Expr differences(const Expr& got, const Expr& expected, const Expr& tolerance) {
  if (!is_float(got.dtype())) {
    return sum(got != expected);
  }
  const DType wide = got.dtype() == f64 ? f64 : f32;
  const Expr a = astype(got, wide);
  const Expr b = astype(expected, wide);
  const Expr size = where(isfinite(b), abs(b), 0);
  const Expr is_close = abs(a - b) <= (size + typical_size(size)) * tolerance;
  return sum(~(is_close | (a == b) | (isnan(a) & isnan(b))));
}

// Anything but floats must agree bit for bit, so its bytes will do.
Tensor as_compared(const Tensor& result) {
  if (is_float(result.dtype())) {
    return result.as_strided({result.size()}, {1});
  }
  const std::int64_t bytes = storage_bytes(result.dtype(), result.size());
  return Tensor::borrow(result.data(), {bytes}, u8, result.device());
}

}  // namespace

// With the length named, the cache soon has every kernel that this needs.
DifferenceCounter::DifferenceCounter()
    : count_(jit(differences, {.dynamic = {{.arg = 0, .name = "N"}, {.arg = 1, .name = "N"}}})) {}

std::string DifferenceCounter::describe(const Stream& stream, const Tensor& got,
                                        const Tensor& expected, double tolerance) const {
  const Tensor flat = as_compared(got);
  if (flat.size() == 0) {
    return {};
  }
  const Tensor counted = count_.call(stream, {flat, as_compared(expected), tolerance}).front();
  stream.synchronize();
  const std::int64_t count = load_element(i64, counted.to_bytes().data(), 0).to_integer();
  return count == 0 ? ""
                    : fmt::format("{} of the {} {}", count, flat.size(),
                                  is_float(flat.dtype()) ? "elements" : "bytes");
}

ResultCheck::ResultCheck(const ir::Graph& graph, ScratchCall original, const Executable& reference)
    : original_(std::move(original)),
      expected_(original_.clone()),
      got_(original_.clone()),
      tolerance_(tolerance_for(graph)) {
  expected_.launch_on_poison(reference);
  expected_.stream().synchronize();
}

std::string ResultCheck::find_fault(const Executable& candidate) const {
  got_.restore(original_);
  try {
    got_.launch_on_poison(candidate);
    got_.stream().synchronize();
  } catch (const Error& error) {
    return error.what();
  }
  for (std::size_t i = 0; i < got_.results().size(); ++i) {
    const std::string wrong =
        counter_.describe(got_.stream(), got_.results()[i], expected_.results()[i], tolerance_);
    if (!wrong.empty()) {
      return fmt::format("{} of result {} are wrong", wrong, i);
    }
  }
  return {};
}

}  // namespace kiln::detail
