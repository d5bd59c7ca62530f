#include "jit/blas/operands.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <cstdlib>
#include <optional>

#include "base/error.hpp"
#include "jit/arguments.hpp"

namespace kiln::blas {
namespace {

// Whether each row, or each column, lies clear of the next, and its elements of one another.
bool has_distinct_elements(const Tensor& x) {
  if (x.is_dense()) {
    return true;
  }
  const Tensor given = as_matrix(x);
  const Tensor matrix = is_column_major(given) ? transposed(given) : given;
  const std::int64_t row_span = (matrix.shape()[1] - 1) * std::abs(matrix.strides()[1]);
  return (matrix.shape()[1] == 1 || row_span > 0) &&
         (matrix.shape()[0] == 1 || std::abs(matrix.strides()[0]) > row_span);
}

bool have_declared_shapes(std::initializer_list<Declared> operands) {
  std::array<std::optional<std::int64_t>, 'Z' - 'A' + 1> sizes;
  for (const Declared& operand : operands) {
    const Shape& shape = operand.tensor.shape();
    if (shape.size() != operand.axes.size()) {
      return false;
    }
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      std::optional<std::int64_t>& size = sizes.at(operand.axes[axis] - 'A');
      if (size.value_or(shape[axis]) != shape[axis]) {
        return false;
      }
      size = shape[axis];
    }
  }
  return true;
}

std::string declared_shapes(std::initializer_list<Declared> operands) {
  std::vector<std::string> shapes;
  for (const Declared& operand : operands) {
    shapes.push_back(fmt::format("{}[{}]", operand.name, fmt::join(operand.axes, ", ")));
  }
  return fmt::format("{}", fmt::join(shapes, ", "));
}

}  // namespace

Stream checked(std::string_view routine, std::initializer_list<Declared> operands,
               const OptionalStream& stream) {
  const auto refuse = [&](ErrorKind kind, const std::string& problem) {
    std::vector<std::string> types;
    for (const Declared& operand : operands) {
      types.push_back(fmt::format("{}: {}", operand.name, detail::describe(operand.tensor)));
    }
    fail(kind, "blas::{}({}): {}", routine, fmt::join(types, ", "), problem);
  };
  if (!have_declared_shapes(operands)) {
    refuse(ErrorKind::shape, "the shapes must be " + declared_shapes(operands));
  }
  const Tensor& first = operands.begin()->tensor;
  const Device device = stream ? stream->device() : first.device();
  for (const auto& [name, tensor, axes, use] : operands) {
    if (tensor.dtype() != first.dtype() || (tensor.dtype() != f32 && tensor.dtype() != f64)) {
      refuse(ErrorKind::dtype, "the operands must all be f32, or all f64");
    }
    if (tensor.device() != device) {
      refuse(ErrorKind::argument,
             fmt::format("{} is on {}, but {} is on {}", name, tensor.device().name(),
                         stream ? "the stream" : operands.begin()->name, device.name()));
    }
    if (use == Use::written && !has_distinct_elements(tensor)) {
      refuse(ErrorKind::argument,
             fmt::format("{} is written, but its strides [{}] make it overlap or interleave itself",
                         name, fmt::join(tensor.strides(), ", ")));
    }
  }
  return stream ? *stream : device.default_stream();
}

Tensor transposed(const Tensor& a) {
  if (a.rank() != 2) {
    fail(ErrorKind::shape, "blas::transposed({}): it takes a matrix", detail::describe(a));
  }
  return a.as_strided({a.shape()[1], a.shape()[0]}, {a.strides()[1], a.strides()[0]});
}

Tensor part_of(const Tensor& x, int axis, std::int64_t start, std::int64_t count,
               std::int64_t step) {
  Shape shape = x.shape();
  Shape strides = x.strides();
  shape[axis] = count;
  strides[axis] *= step;
  return x.as_strided(shape, strides, start * x.strides()[axis]);
}

Tensor as_matrix(const Tensor& x) {
  return x.rank() == 2 ? x : x.as_strided({x.size(), 1}, {x.strides()[0], 1});
}

Tensor as_vector(const Tensor& x) {
  return x.as_strided({x.size()}, {x.strides()[x.shape()[1] == 1 ? 0 : 1]});
}

bool is_column_major(const Tensor& matrix) {
  return matrix.shape()[0] > 1 && matrix.shape()[1] > 1 &&
         std::abs(matrix.strides()[0]) < std::abs(matrix.strides()[1]);
}

}  // namespace kiln::blas
