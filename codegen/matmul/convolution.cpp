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

// Has `copy` store zeros where `margin` is negative.
void store_zeros_past(Body& copy, const Index& margin) {
  if (provably_non_negative(margin)) {
    return;
  }
  int& value = copy.stores[0].value;
  const DType dtype = copy.steps[value].dtype;
  const int test = static_cast<int>(copy.steps.size());
  copy.steps.push_back({.kind = Step::Kind::test, .index = margin});
  copy.steps.push_back({.dtype = dtype, .constant = {dtype, 0}});
  copy.steps.push_back(
      {.kind = Step::Kind::choose, .dtype = dtype, .operands = {test, value, test + 1}});
  value = test + 2;
}

void launch_copy(ProgramBuilder& program, Body copy) {
  copy.simplify_axes();
  schedule_for_gpu(program, std::move(copy));
}

// A channel that is padding reads the last real one, and is then replaced.
void pad_filters(Problem& problem, const Index& channels, const Index& padded, DType dtype) {
  const Indices taps = problem.image()->windows.depth_shape();
  const Index extent = taps[0] * taps[1] * padded;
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

std::array<std::int64_t, 3> estimated_row_shape(const Problem& problem) {
  const Indices shape = problem.image()->windows.row_shape();
  return {problem.estimate_of_few(shape[0]), problem.estimate_of_few(shape[1]),
          problem.estimate_of_few(shape[2])};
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

void stage_image(Problem& problem, DType dtype) {
  ProgramBuilder& program = problem.program();
  const Image old = *problem.image();
  const Index& channels = old.windows.channels;
  const int run = kVectorAlignment / dtype_bytes(dtype);
  const bool is_whole = program.assumptions().divisible(channels, run);

  Image image = old;
  image.windows.channels = is_whole ? channels : ceil_div(channels, run) * run;
  Body copy = {.sizes = problem.body().sizes, .description = problem.body().description};
  image.position = add_axes(copy.rows, image.shape());
  image.offset = offset_in(copy.rows);
  Indices source = image.position;
  if (!is_whole) {
    source[Image::channel] = min(source[Image::channel], channels - 1);
  }
  copy.steps.push_back({.kind = Step::Kind::load,
                        .dtype = problem.input_dtype(),
                        .index = old.offset_at(source),
                        .number = problem.image_tensor()});
  copy.steps.push_back({.kind = Step::Kind::element, .dtype = dtype, .operands = {0}});
  const int tensor = program.add_temporary(carrier_of(dtype), size_of(copy.rows));
  copy.stores.push_back({.tensor = tensor, .offset = image.offset, .value = 1});
  if (!is_whole) {
    store_zeros_past(copy, channels - 1 - image.position[Image::channel]);
    pad_filters(problem, channels, image.windows.channels, dtype);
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

bool Boxes::suit(const Problem& problem, int step_depth) {
  const ir::Windows& windows = problem.image()->windows;
  Assumptions& assumptions = problem.program().assumptions();
  // Windows that lie apart are a box of a thinner image, as long as each is one pixel.
  const auto is_boxed = [&](const ir::WindowAxis& axis) {
    return (axis.step == 1 || (axis.taps == 1 && !axis.is_padded())) &&
           assumptions.at_most(-axis.size, -1) &&
           assumptions.at_most(axis.size + axis.before + axis.taps * axis.dilation, 1 << 27);
  };
  return std::ranges::all_of(windows.axes, is_boxed) &&
         assumptions.divisible(windows.channels, step_depth);
}

bool Boxes::need_staging(const Problem& problem) {
  const Image& image = *problem.image();
  const auto goes_up = [&](Image::Axis axis) {
    const std::optional<Index> stride = image.stride(axis);
    return image.position[axis] == 0 ||
           (stride && problem.program().assumptions().at_most(-*stride, -1));
  };
  return !has_channels_in_runs(problem, problem.input_dtype()) ||
         !std::ranges::all_of(std::array{Image::number, Image::y, Image::x}, goes_up) ||
         (image.windows.groups != 1 && image.stride(Image::group) != image.windows.channels);
}

Boxes::Boxes(const Problem& problem, int rows)
    : Boxes(*problem.image(), estimated_row_shape(problem), rows) {}

Boxes::Boxes(Image image, const std::array<std::int64_t, 3>& extents, int rows)
    : image_(std::move(image)), size_(rows) {
  // Of those that overhang alike, the widest and then the highest are nearest together in memory.
  for (int across = rows; across > 0; across /= 2) {
    for (int down = rows / across; down > 0; down /= 2) {
      const int images = rows / across / down;
      const std::int64_t covered =
          round_up(extents[0], images) * round_up(extents[1], down) * round_up(extents[2], across);
      if (shape_.empty() || covered < estimated_rows_) {
        shape_ = {images, down, across};
        estimated_rows_ = covered;
      }
    }
  }
}

Indices Boxes::counts() const {
  Indices counts = image_.windows.row_shape();
  for (std::size_t axis = 0; axis < counts.size(); ++axis) {
    counts[axis] = ceil_div(counts[axis], shape_[axis]);
  }
  return counts;
}

Index Boxes::rows() const {
  return product(counts()) * size_;
}

TensorMap Boxes::map(int step_depth) const {
  const ir::Windows& windows = image_.windows;
  TensorMap map = {.start = image_.offset_at({0, 0, 0, 0, 0}),
                   .sizes = {windows.groups * windows.channels}};
  // An axis of one element still needs a stride that the engine accepts.
  const auto add_axis = [&](Image::Axis axis, const Index& size, std::int64_t step) {
    map.sizes.push_back(size);
    map.strides.push_back(image_.position[axis] == 0 ? map.sizes[0]
                                                     : image_.stride(axis).value() * step);
  };
  for (const int which : {1, 0}) {
    const ir::WindowAxis& axis = windows.axes.at(which);
    add_axis(which == 0 ? Image::y : Image::x, axis.step == 1 ? axis.size : axis.windows,
             axis.step);
  }
  add_axis(Image::number, windows.images, 1);
  map.box = {step_depth, static_cast<int>(shape_[2].offset()), static_cast<int>(shape_[1].offset()),
             static_cast<int>(shape_[0].offset())};
  return map;
}

Indices Boxes::window(const Index& number, const Index& row) const {
  const Indices all = counts();
  // The outermost count does not wrap, so a box past the end is outside the images.
  const Indices box = {floor_div(number, all[1] * all[2]),
                       floor_mod(floor_div(number, all[2]), all[1]), floor_mod(number, all[2])};
  Indices position = unflatten(row, shape_);
  for (std::size_t axis = 0; axis < position.size(); ++axis) {
    position[axis] = box[axis] * shape_[axis] + position[axis];
  }
  return position;
}

Indices Boxes::source(const Index& number, const Index& group, const Index& depth) const {
  const ir::Windows& windows = image_.windows;
  const Index whole = product(windows.depth_shape());
  const Indices tap = unflatten(floor_mod(depth, whole), windows.depth_shape());
  const Indices corner = window(number, 0);
  const auto pixel = [&](int which) {
    const ir::WindowAxis& axis = windows.axes.at(which);
    return corner[1 + which] + tap[which] * axis.dilation - axis.before;
  };
  return {group * windows.channels + tap[2], pixel(1), pixel(0),
          corner[0] + min(floor_div(depth, whole), 1) * windows.images};
}

Value Boxes::source_hook(KernelWriter& writer, int step_depth) const {
  Builder& builder = writer.builder();
  return builder.hook("i32 box, i32 group, i32 step, i32 (&source)[4]", [&] {
    const ir::Windows& windows = image_.windows;
    // The parts of a depth that is split reach less than twice as far as the whole.
    const Index steps = ceil_div(product(windows.depth_shape()), step_depth) * 2;
    const Index number = hook_parameter(writer, "box", product(counts()) + kLargestOverhang);
    const Index group = hook_parameter(writer, "group", windows.groups);
    const Index step = hook_parameter(writer, "step", steps + kLargestOverhang);
    const Indices place = source(number, group, step * step_depth);
    for (std::size_t axis = 0; axis < place.size(); ++axis) {
      builder.foreign_statement(fmt::format("source[{}] = {{}}", axis),
                                {builder.cast(writer.indices().emit(place[axis]), i32)});
    }
  });
}

RowFinder Boxes::row_finder(KernelWriter& writer) const {
  // The rows of one call are in one patch, and so in one box.
  const auto find = [this, &writer](const Index& first, std::int64_t further) {
    IndexEmitter& indices = writer.indices();
    const Index in_box = indices.bind(indices.emit(floor_mod(first, size_) + further), size_);
    const Indices shape = image_.windows.row_shape();
    Indices position = window(floor_div(first, size_), in_box);
    Value exists;
    for (std::size_t axis = 0; axis < position.size(); ++axis) {
      if (floor_mod(shape[axis], shape_[axis]) != 0) {
        exists = writer.builder().both(exists, indices.below(position[axis], shape[axis]));
      }
    }
    const Value row = indices.emit(flatten(position, shape));
    return FoundRow{indices.bind(row, product(shape)), exists};
  };
  return {rows(), find};
}

}  // namespace kiln::codegen::matmul
