#include "codegen/matmul/convolution.hpp"

#include <algorithm>

#include "base/arithmetic.hpp"
#include "base/dtype.hpp"
#include "codegen/gpu/schedule.hpp"
#include "codegen/kernel/element.hpp"

namespace kiln::codegen::matmul {
namespace {

using ir::Index;
using ir::Indices;

// A pixel takes in the taps across if they have no more bytes than this.
constexpr int kMostFoldedBytes = 128;

int add_step(Body& body, Step step) {
  body.steps.push_back(std::move(step));
  return static_cast<int>(body.steps.size()) - 1;
}

// Has `copy` store zeros where the step `test` is false.
void store_zeros_unless(Body& copy, int test) {
  int& value = copy.stores[0].value;
  const DType dtype = copy.steps[value].dtype;
  const int zero = add_step(copy, {.dtype = dtype, .constant = {dtype, 0}});
  value =
      add_step(copy, {.kind = Step::Kind::choose, .dtype = dtype, .operands = {test, value, zero}});
}

// Has it store zeros where `margin` is negative.
void store_zeros_past(Body& copy, const Index& margin) {
  if (!provably_non_negative(margin)) {
    store_zeros_unless(copy, add_step(copy, {.kind = Step::Kind::test, .index = margin}));
  }
}

void launch_copy(ProgramBuilder& program, Body copy) {
  copy.simplify_axes();
  schedule_for_gpu(program, std::move(copy));
}

// A channel that is padding reads the last real one, and is then replaced.
void pad_filters(Problem& problem, const Index& channels, const ir::Windows& windows, DType dtype) {
  const Index& padded = windows.channels;
  const Index extent = product(windows.depth_shape());
  const Index depth = Index::variable(extent);
  const Index channel = floor_mod(depth, padded);
  problem.replace_depth({depth, extent},
                        floor_div(depth, padded) * channels + min(channel, channels - 1));
  for (int operand = 1; operand < problem.operands(); ++operand) {
    Body copy = problem.stage(operand, dtype, true);
    store_zeros_past(copy, channels - 1 - channel);
    launch_copy(problem.program(), std::move(copy));
  }
}

}  // namespace

double image_elements(const Problem& problem) {
  const ir::Windows& windows = problem.image()->windows;
  const Sizes sizes = problem.sizes();
  double elements =
      static_cast<double>(sizes.batches * sizes.rows) * static_cast<double>(sizes.depth);
  for (const ir::WindowAxis& axis : windows.axes) {
    const auto taps = static_cast<double>(axis.taps.constant().value_or(1));
    elements *= std::min(1.0, static_cast<double>(axis.step) / taps);
  }
  return elements;
}

bool has_channels_in_runs(const Problem& problem, DType dtype) {
  const Image& image = *problem.image();
  Assumptions& assumptions = problem.program().assumptions();
  const int run = kVectorAlignment / dtype_bytes(dtype);
  return problem.input_dtype() == dtype &&
         problem.program().tensor(problem.image_tensor()).aligned &&
         image.stride(Image::channel) == Index(1) &&
         assumptions.divisible(image.windows.channels, run) &&
         assumptions.divisible(image.offset - image.position[Image::channel], run);
}

ir::Windows windows_in_runs(const Problem& problem, DType dtype) {
  ir::Windows windows = problem.image()->windows;
  const int run = kVectorAlignment / dtype_bytes(dtype);
  if (problem.program().assumptions().divisible(windows.channels, run)) {
    return windows;
  }
  ir::WindowAxis& across = windows.axes[1];
  const std::optional<std::int64_t> folded = (across.taps * windows.channels).constant();
  if (folded && across.taps != 1 && *folded * dtype_bytes(dtype) <= kMostFoldedBytes) {
    windows.channels = *folded;
    across = {.size = across.windows, .windows = across.windows, .taps = 1};
  }
  windows.channels = ceil_div(windows.channels, run) * run;
  return windows;
}

void stage_image(Problem& problem, DType dtype) {
  ProgramBuilder& program = problem.program();
  const Image old = *problem.image();
  const ir::WindowAxis& across = old.windows.axes[1];
  Image image = {windows_in_runs(problem, dtype)};
  const bool folds = image.windows.axes[1].taps != across.taps;
  const Index channels = old.windows.channels * (folds ? across.taps : 1);
  const bool pads = image.windows.channels != channels;

  Body copy = {.sizes = problem.body().sizes, .description = problem.body().description};
  image.position = add_axes(copy.rows, image.shape());
  image.offset = offset_in(copy.rows);
  copy.sizes.push_back(size_of(copy.rows));
  const Index channel = image.position[Image::channel];
  Indices source = image.position;
  int exists = kNoStep;
  if (folds) {
    const Index x = across.place(source[Image::x], floor_div(channel, old.windows.channels));
    source[Image::x] = x;
    source[Image::channel] = floor_mod(channel, old.windows.channels);
    exists = add_step(copy, {.kind = Step::Kind::test, .index = min(x, across.size - 1 - x)});
  } else if (pads) {
    source[Image::channel] = min(channel, channels - 1);
  }
  const int load = add_step(copy, {.kind = Step::Kind::load,
                                   .dtype = problem.input_dtype(),
                                   .mask = exists,
                                   .index = old.offset_at(source),
                                   .number = problem.image_tensor()});
  const int cast =
      add_step(copy, {.kind = Step::Kind::element, .dtype = dtype, .operands = {load}});
  const int tensor = program.add_temporary(carrier_of(dtype), size_of(copy.rows));
  copy.stores.push_back({.tensor = tensor, .offset = image.offset, .value = cast});
  if (folds) {
    store_zeros_unless(copy, exists);
  }
  if (pads) {
    store_zeros_past(copy, channels - 1 - channel);
    pad_filters(problem, channels, image.windows, dtype);
  }
  launch_copy(program, std::move(copy));
  problem.replace_image(std::move(image), tensor, dtype);
}

Value window_finder(KernelWriter& writer, const Problem& problem, const Indices& batch,
                    const Index& row, const Index& depth) {
  Builder& builder = writer.builder();
  IndexEmitter& indices = writer.indices();
  return builder.hook("i32 line, i32 depth, Found& found", [&] {
    if (problem.image() == nullptr) {
      return;
    }
    const Image& image = *problem.image();
    // Bound one by one, the parts stay apart, so that the rows' can leave the loop over the depth.
    const auto parts = [&](const Index& first, const char* name, const Indices& shape) {
      const Index whole = indices.bind(
          indices.emit(first + hook_parameter(writer, name, product(shape))), product(shape));
      Indices position = unflatten(whole, shape);
      for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        position[axis] = indices.bind(indices.emit(position[axis]), shape[axis]);
      }
      return position;
    };
    const Indices window = parts(row, "line", image.windows.row_shape());
    const Indices tap = parts(depth, "depth", image.windows.depth_shape());
    Indices place = {window[0], 0, 0, image.windows.groups == 1 ? 0 : batch.back(), tap[2]};
    const DType bits = unsigned_of(indices.dtype());
    for (const int which : {0, 1}) {
      const ir::WindowAxis& axis = image.windows.axes.at(which);
      const Index& at = place[Image::y + which] = axis.place(window[1 + which], tap[which]);
      if (axis.is_padded()) {
        builder.foreign_statement("found.exists = found.exists && {}",
                                  {builder.less(builder.bitcast(indices.emit(at), bits),
                                                builder.bitcast(indices.emit(axis.size), bits))});
      }
    }
    const Index offset = image.offset_at(place);
    builder.foreign_statement("found.offset = {}", {indices.emit(offset)});
    if (writer.program().options().checks.bounds) {
      builder.branch(builder.foreign_value(boolean, "found.exists"), [&] {
        builder.foreign_statement("found.exists = {}",
                                  {writer.check_reach(problem.image_tensor(), offset)});
      });
    }
  });
}

}  // namespace kiln::codegen::matmul
