#include "jit/blas/routine.hpp"

#include <algorithm>
#include <numeric>

#include "jit/access.hpp"
#include "jit/blas/operands.hpp"
#include "runtime/access.hpp"

namespace kiln::blas {
namespace {

// A program's result must be dense, and may share memory only with one argument that is its twin.
bool can_be_result(const Tensor& target, ListView<Argument> arguments) {
  const runtime::ByteRange& touched = runtime::Access::of(target).touched;
  int twins = 0;
  for (const Argument& argument : arguments) {
    const Tensor* other = detail::JitAccess::tensor(argument);
    if (other != nullptr && touched.overlaps(runtime::Access::of(*other).touched)) {
      const bool is_twin =
          other->data() == target.data() && other->shape() == target.shape() && other->is_dense();
      if (!is_twin || ++twins > 1) {
        return false;
      }
    }
  }
  return target.is_dense();
}

// A view that reads `x` backwards along each axis in which `guide` runs down through memory.
Tensor ascending(Tensor x, const Tensor& guide) {
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (guide.strides()[axis] < 0) {
      x = part_of(x, axis, x.shape()[axis] - 1, x.shape()[axis], -1);
    }
  }
  return x;
}

// Results are dense, so rows with gaps are written as a slice of the dense array that takes in the
// gaps too. An update in place touches only its slice. The last row has no gap after it that is
// ours to name, so it goes by itself.
// NOLINTNEXTLINE(misc-no-recursion): at most five calls deep.
void store_rows(const Stream& stream, const Tensor& source, const Tensor& target) {
  static const Routine whole({"MN"}, [](const Expr& x) { return x; });
  static const Routine rows(
      {"MP", "MN"}, [](const Expr& frame, const Expr& x) { return update_slice(frame, x, {0}); });
  static const Routine spaced_rows({"MPS", "MN"}, [](const Expr& frame, const Expr& x) {
    return update_slice(frame, expand_dims(x, -1), {0});
  });
  if (target.is_dense()) {
    return whole.update(stream, {source}, {target});
  }
  const std::int64_t height = target.shape()[0];
  if (height == 1) {
    return store_rows(stream, transposed(source), transposed(target));
  }
  const std::int64_t pitch = target.strides()[0];
  const std::int64_t spacing = target.shape()[1] == 1 ? 1 : target.strides()[1];
  // Rows this far apart have their gaps in the same places.
  const std::int64_t period = spacing / std::gcd(pitch, spacing);
  if (period > 1) {
    for (std::int64_t first = 0; first < std::min(period, height); ++first) {
      const std::int64_t count = (height - first - 1) / period + 1;
      store_rows(stream, part_of(source, 0, first, count, period),
                 part_of(target, 0, first, count, period));
    }
    return;
  }
  const std::int64_t last = height - 1;
  const Tensor frame =
      spacing == 1 ? target.as_strided({last, pitch}, {pitch, 1})
                   : target.as_strided({last, pitch / spacing, spacing}, {pitch, spacing, 1});
  (spacing == 1 ? rows : spaced_rows).update(stream, {frame, part_of(source, 0, 0, last)}, {frame});
  store_rows(stream, part_of(source, 0, last, 1), part_of(target, 0, last, 1));
}

}  // namespace

JitOptions Routine::options_for(const Signature& signature) {
  JitOptions options;
  for (int arg = 0; arg < std::ssize(signature); ++arg) {
    for (int axis = 0; axis < std::ssize(signature[arg]); ++axis) {
      options.dynamic.push_back({arg, axis, std::string(1, signature[arg][axis])});
    }
  }
  return options;
}

Tensor Routine::call(const Stream& stream, ListView<Argument> arguments) const {
  return function_->call(stream, arguments).front();
}

// NOLINTNEXTLINE(misc-no-recursion): what `store` updates can always be a result.
void Routine::update(const Stream& stream, ListView<Argument> arguments,
                     ListView<Tensor> targets) const {
  if (std::ranges::all_of(targets, [&](const Tensor& x) { return can_be_result(x, arguments); })) {
    return function_->run(stream, arguments, targets);
  }
  const std::vector<Tensor> results = function_->call(stream, arguments);
  for (std::size_t number = 0; number < results.size(); ++number) {
    store(stream, results[number], targets[number]);
  }
}

// NOLINTNEXTLINE(misc-no-recursion)
void store(const Stream& stream, const Tensor& source, const Tensor& target) {
  if (target.size() == 0) {
    return;
  }
  const Tensor from = as_matrix(ascending(source, target));
  const Tensor to = as_matrix(ascending(target, target));
  if (is_column_major(to)) {
    store_rows(stream, transposed(from), transposed(to));
  } else {
    store_rows(stream, from, to);
  }
}

void rescale(const Stream& stream, double factor, const Tensor& target) {
  static const Routine routine({"", "MN"}, [](const Expr& scale, const Expr& x) {
    return where(scale == 0, 0.0, scale * x);
  });
  if (factor != 1) {
    const Tensor matrix = as_matrix(target);
    routine.update(stream, {factor, matrix}, {matrix});
  }
}

}  // namespace kiln::blas
