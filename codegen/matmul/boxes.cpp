#include "codegen/matmul/boxes.hpp"

#include <algorithm>

#include "base/arithmetic.hpp"
#include "base/dtype.hpp"
#include "codegen/matmul/convolution.hpp"
#include "codegen/matmul/hopper.hpp"

namespace kiln::codegen::matmul {
namespace {

using ir::Index;
using ir::Indices;

// The engine's limits along one axis of a box, whose length counts its gaps.
constexpr int kLongestBox = 256;
constexpr int kLongestBoxStep = 8;
// Of fewer channels than one instruction takes, most of what the engine writes would be zeros.
constexpr int kFewestPixelBytes = 32;
constexpr int kMostHaloRows = 32;

int channels_in_step(const Problem& problem) {
  return HopperShape::kStepBytes / dtype_bytes(problem.input_dtype());
}

// Windows of one pixel are every pixel of a thinner image, however far apart they are.
bool is_thinned(const ir::WindowAxis& axis) {
  return axis.taps == 1 && !axis.is_padded();
}

// From one window to the next, in the map.
std::int64_t box_step(const ir::WindowAxis& axis) {
  return is_thinned(axis) ? 1 : axis.step;
}

std::int64_t rows_with_halo(const ir::WindowAxis& down) {
  return (Boxes::kSide - 1) * down.step + (down.taps.offset() - 1) * down.dilation + 1;
}

std::array<std::int64_t, 3> estimated_row_shape(const Problem& problem) {
  const Indices shape = problem.image()->windows.row_shape();
  return {problem.estimate_of_few(shape[0]), problem.estimate_of_few(shape[1]),
          problem.estimate_of_few(shape[2])};
}

}  // namespace

bool Boxes::suit(const Problem& problem) {
  const ir::Windows windows = windows_in_runs(problem, problem.input_dtype());
  Assumptions& assumptions = problem.program().assumptions();
  const auto is_boxed = [&](const ir::WindowAxis& axis) {
    return box_step(axis) <= kLongestBoxStep && assumptions.at_most(-axis.size, -1) &&
           assumptions.at_most(axis.size + axis.before + axis.taps * axis.dilation, 1 << 27);
  };
  // Past the last channel the engine gives zeros, but past a group's it would give the next
  // group's.
  const bool has_channels =
      windows.groups == 1
          ? assumptions.at_most(-windows.channels * dtype_bytes(problem.input_dtype()),
                                -kFewestPixelBytes)
          : assumptions.divisible(windows.channels, channels_in_step(problem));
  // The filters' map has room for one batch axis beside the taps.
  return problem.batch().size() <= 1 && has_channels && std::ranges::all_of(windows.axes, is_boxed);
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

bool Boxes::suit_halo(const Problem& problem) {
  const ir::WindowAxis& down = problem.image()->windows.axes[0];
  const std::int64_t taps = down.taps.constant().value_or(1);
  return taps > 1 && rows_with_halo(down) < kSide * taps && rows_with_halo(down) <= kMostHaloRows;
}

Boxes::Boxes(const Problem& problem, int rows, bool has_halo)
    : Boxes(windows_in_runs(problem, problem.input_dtype()), estimated_row_shape(problem), rows,
            has_halo, channels_in_step(problem)) {}

Boxes::Boxes(ir::Windows windows, const std::array<std::int64_t, 3>& extents, int rows,
             bool has_halo, int step_depth)
    : windows_(std::move(windows)), size_(rows), has_halo_(has_halo), step_depth_(step_depth) {
  // Of those that overhang alike, the widest and then the highest are nearest together in memory.
  for (int across = rows; across > 0; across /= 2) {
    for (int down = rows / across; down > 0; down /= 2) {
      const bool is_allowed = has_halo ? down == kSide && across == kSide
                                       : down * box_step(windows_.axes[0]) <= kLongestBox &&
                                             across * box_step(windows_.axes[1]) <= kLongestBox;
      const int images = rows / across / down;
      const std::int64_t covered =
          round_up(extents[0], images) * round_up(extents[1], down) * round_up(extents[2], across);
      if (is_allowed && (shape_.empty() || covered < estimated_rows_)) {
        shape_ = {images, down, across};
        estimated_rows_ = covered;
      }
    }
  }
}

Indices Boxes::counts() const {
  Indices counts = windows_.row_shape();
  for (std::size_t axis = 0; axis < counts.size(); ++axis) {
    counts[axis] = ceil_div(counts[axis], shape_[axis]);
  }
  return counts;
}

Index Boxes::rows() const {
  return product(counts()) * size_;
}

Indices Boxes::step_shape() const {
  return {ceil_div(windows_.channels, step_depth_), windows_.axes[1].taps, windows_.axes[0].taps};
}

Index Boxes::steps() const {
  return product(step_shape());
}

int Boxes::steps_served() const {
  return has_halo_ ? static_cast<int>(windows_.axes[0].taps.offset()) : 1;
}

int Boxes::pixels() const {
  return has_halo_ ? kSide * static_cast<int>(rows_with_halo(windows_.axes[0])) : size_;
}

int Boxes::group_pitch() const {
  return has_halo_ ? kSide * static_cast<int>(windows_.axes[0].step) : kSide;
}

int Boxes::tap_pitch() const {
  return has_halo_ ? kSide * static_cast<int>(windows_.axes[0].dilation) : 0;
}

TensorMap Boxes::map(const Image& image) const {
  TensorMap map = {
      .start = image.offset_at({0, 0, 0, 0, 0}),
      .sizes = {windows_.groups * windows_.channels},
      .box = {step_depth_, static_cast<int>(shape_[2].offset()),
              static_cast<int>(shape_[1].offset()), static_cast<int>(shape_[0].offset())}};
  // An axis of one element still needs a stride that the engine accepts.
  const auto add_axis = [&](Image::Axis axis, const Index& size, std::int64_t step) {
    map.sizes.push_back(size);
    map.strides.push_back(image.position[axis] == 0 ? map.sizes[0]
                                                    : image.stride(axis).value() * step);
  };
  for (const int which : {1, 0}) {
    const ir::WindowAxis& axis = windows_.axes.at(which);
    map.gaps.at(map.sizes.size()) = static_cast<int>(box_step(axis)) - 1;
    add_axis(which == 0 ? Image::y : Image::x, is_thinned(axis) ? axis.windows : axis.size,
             axis.step / box_step(axis));
  }
  add_axis(Image::number, windows_.images, 1);
  if (has_halo_) {
    map.box[2] = pixels() / kSide;
    map.gaps[2] = 0;
  }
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

Indices Boxes::source(const Index& number, const Index& group, const Index& step) const {
  const Indices shape = step_shape();
  // Nor does this wrap, so a step past the end is beyond the filters' channels.
  const Index channel = floor_div(step, shape[1] * shape[2]) * step_depth_;
  const Indices tap = {floor_mod(step, shape[2]), floor_mod(floor_div(step, shape[2]), shape[1])};
  const Indices corner = window(number, 0);
  const auto pixel = [&](int which) {
    const ir::WindowAxis& axis = windows_.axes.at(which);
    return corner[1 + which] * box_step(axis) + tap[which] * axis.dilation - axis.before;
  };
  const Index past_groups =
      windows_.groups == 1 ? 0 : min(floor_div(step, steps()), 1) * windows_.images;
  return {group * windows_.channels + channel, pixel(1), pixel(0), corner[0] + past_groups, channel,
          tap[0] * shape[1] + tap[1]};
}

Value Boxes::source_hook(KernelWriter& writer) const {
  Builder& builder = writer.builder();
  return builder.hook("i32 box, i32 group, i32 step, i32 (&source)[6]", [&] {
    const Index number = hook_parameter(writer, "box", product(counts()) + kLargestOverhang);
    const Index group = hook_parameter(writer, "group", windows_.groups);
    // The parts of a depth that is split reach less than twice as far as the whole.
    const Index step = hook_parameter(writer, "step", steps() * 2 + kLargestOverhang);
    const Indices place = source(number, group, step);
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
    const Indices shape = windows_.row_shape();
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
