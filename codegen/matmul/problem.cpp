#include "codegen/matmul/problem.hpp"

#include <algorithm>
#include <array>

#include "base/dtype.hpp"
#include "base/error.hpp"
#include "codegen/kernel/element.hpp"
#include "ir/custom.hpp"

namespace kiln::codegen::matmul {
namespace {

using ir::Axes;
using ir::Index;

constexpr int kCacheLineBytes = 128;
constexpr std::int64_t kLargestSize = 1 << 27;
constexpr std::int64_t kMostElements = std::int64_t{1} << 36;

// A named size costs at most one binary for each of these, and one for all above.
constexpr std::array kSizeClasses = {16, 64, 128, 256, 512, 1024, 2048, 4096};
constexpr std::array kBatchClasses = {1, 4, 16, 64};

// A body may not have an axis of one element, or of a variable that nothing uses, unless it is a
// matmul.
Body with_plain_axes(Body body, ir::Group::Kind kind) {
  body.kind = kind;
  body.products.clear();
  std::erase_if(body.rows, [](const ir::Axis& axis) { return axis.extent == 1; });
  body.remove_unused_steps();
  return body;
}

}  // namespace

std::int64_t estimate(Assumptions& assumptions, const Index& size, std::span<const int> classes) {
  if (size.constant()) {
    return size.offset();
  }
  const auto found =
      std::ranges::find_if(classes, [&](int top) { return assumptions.at_most(size, top); });
  return found == classes.end() ? std::int64_t{2} * classes.back() : *found;
}

Problem::Problem(ProgramBuilder& program, Body body) : program_(&program), body_(std::move(body)) {
  // With no load, every window lies in the padding.
  if (body_.image && (strided_matrix(0) || loads_of(step_of(0)).empty())) {
    body_.image.reset();
  }
}

int Problem::step_of(int operand) const {
  return operand == 0 ? body_.products[0].left : body_.products[operand - 1].right;
}

bool Problem::has_ordinary_sizes() const {
  Assumptions& assumptions = program_->assumptions();
  const auto is_ordinary = [&](const Index& size) {
    return assumptions.at_most(-size, -1) && assumptions.at_most(size, kLargestSize);
  };
  return std::ranges::all_of(
             std::array{size_of(batch()), rows().extent, columns().extent, depth().extent},
             is_ordinary) &&
         assumptions.at_most(size_of(body_.rows), kMostElements);
}

bool Problem::has_fixed_sizes() const {
  return size_of(body_.rows).constant() && depth().extent.constant();
}

Sizes Problem::sizes() const {
  Assumptions& assumptions = program_->assumptions();
  return {estimate(assumptions, size_of(batch()), kBatchClasses),
          estimate(assumptions, rows().extent, kSizeClasses),
          estimate(assumptions, columns().extent, kSizeClasses),
          estimate(assumptions, depth().extent, kSizeClasses)};
}

std::int64_t Problem::estimate_of_few(const Index& size) const {
  return estimate(program_->assumptions(), size, kBatchClasses);
}

std::string Problem::describe() const {
  return fmt::format("{} of {} into {}, over {}", body_.image ? "convolution" : "matmul",
                     dtype_name(input_dtype()), to_string(extents_of(body_.rows)),
                     depth().extent.to_string());
}

std::vector<Step> Problem::loads_of(int step) const {
  Body part = {.steps = body_.steps, .stores = {{.value = step}}};
  part.remove_unused_steps();
  std::erase_if(part.steps, [](const Step& each) { return each.kind != Step::Kind::load; });
  return part.steps;
}

double Problem::loaded_bytes(int operand) const {
  double bytes = 0;
  for (const Step& load : loads_of(step_of(operand))) {
    // An index that divides the depth serves several elements, as i4 and group scales do.
    const auto at = [&](std::int64_t position) {
      return substitute(load.index, ir::Indices{depth().variable}, ir::Indices{position});
    };
    constexpr int kProbe = 256;
    const std::int64_t moved = (at(kProbe) - at(0)).constant().value_or(kProbe);
    bytes += dtype_bytes(load.dtype) * std::min(1.0, std::abs(static_cast<double>(moved)) / kProbe);
  }
  return bytes;
}

int Problem::epilogue_bytes() const {
  int bytes = 0;
  for (const Access& access : body_.accesses()) {
    const auto moves = [&](const ir::Axis& axis) {
      return axis.extent == 1 || depends_on(access.offset, axis.variable);
    };
    if (moves(rows()) && moves(columns()) && !depends_on(access.offset, depth().variable)) {
      bytes += access.bytes;
    }
  }
  return bytes;
}

int Problem::epilogue_cost() const {
  int cost = 0;
  for (const Step& step : body_.steps) {
    if (step.stage > 0 && step.kind == Step::Kind::element && step.element != ir::ElementOp::cast) {
      cost += cost_of(step.element);
    }
    cost += step.stage > 0 && step.kind == Step::Kind::pointwise ? ir::kScalarCallCost : 0;
  }
  return cost;
}

std::optional<Matrix> Problem::strided_matrix(int operand) const {
  const Step& load = body_.steps[step_of(operand)];
  if (load.kind != Step::Kind::load || load.mask != kNoStep) {
    return std::nullopt;
  }
  Index start = load.index;
  ir::Indices strides;
  for (const ir::Axis& axis : joined(batch(), {lines(operand), depth()})) {
    const std::optional<Index> stride = stride_of(load.index, axis.variable);
    if (!stride || !stride->is_uniform()) {
      return std::nullopt;
    }
    strides.push_back(*stride);
    start = start - *stride * axis.variable;
  }
  if (!start.is_uniform()) {
    return std::nullopt;
  }
  const Index line_stride = lines(operand).extent == 1 ? kCacheLineBytes : *(strides.end() - 2);
  return Matrix{
      load.number, start, {strides.begin(), strides.end() - 2}, line_stride, strides.back()};
}

std::optional<Matrix> Problem::matrix(int operand) const {
  const std::optional<Matrix> matrix = strided_matrix(operand);
  if (!matrix || !program_->tensor(matrix->tensor).aligned) {
    return std::nullopt;
  }
  Assumptions& assumptions = program_->assumptions();
  const int run = kVectorAlignment / dtype_bytes(program_->tensor(matrix->tensor).dtype);
  const auto goes_up = [&](const Index& stride) {
    return assumptions.at_most(-stride, -1) && assumptions.divisible(stride, run);
  };
  const bool is_regular = (matrix->along_depth() || matrix->line_stride == 1) &&
                          assumptions.divisible(matrix->start, run) && goes_up(matrix->stride()) &&
                          std::ranges::all_of(matrix->batch_strides, [&](const Index& stride) {
                            return stride == 0 || goes_up(stride);
                          });
  return is_regular ? matrix : std::nullopt;
}

bool Problem::is_read_along_lines(int operand) const {
  const ir::Axis& axis = lines(operand);
  return std::ranges::any_of(loads_of(step_of(operand)), [&](const Step& load) {
    // i4 moves on a byte for every two lines.
    const Index by_pairs =
        substitute(load.index, ir::Indices{axis.variable}, ir::Indices{2 * axis.variable});
    return (is_contiguous_along(load.index, axis) || is_contiguous_along(by_pairs, axis)) &&
           stride_of(load.index, depth().variable).value_or(0) != 0;
  });
}

void Problem::swap_sides() {
  ensure(products() == 1, "two products can't be turned round");
  body_.image.reset();
  std::swap(body_.products[0].left, body_.products[0].right);
  std::swap(*(body_.rows.end() - 2), body_.rows.back());
}

Body Problem::stage(int operand, DType dtype, bool along_depth) {
  const int step = step_of(operand);
  Body copy = {.steps = body_.steps, .sizes = body_.sizes, .description = body_.description};
  copy.steps.push_back({.kind = Step::Kind::element, .dtype = dtype, .operands = {step}});
  copy.stores.push_back({.value = static_cast<int>(copy.steps.size()) - 1});
  copy.remove_unused_steps();
  for (const ir::Axis& axis : batch()) {
    bool is_used = false;
    copy.for_each_index([&](Index& index) { is_used |= depends_on(index, axis.variable); });
    if (is_used) {
      copy.rows.push_back(axis);
    }
  }
  copy.rows.push_back(along_depth ? lines(operand) : depth());
  copy.rows.push_back(along_depth ? depth() : lines(operand));

  const int run = kCacheLineBytes / dtype_bytes(dtype);
  Axes padded = copy.rows;
  padded.back().extent = ceil_div(padded.back().extent, run) * run;
  for (std::size_t axis = 0; axis < padded.size(); ++axis) {
    padded[axis].variable = copy.rows[axis].extent == 1 ? 0 : padded[axis].variable;
  }
  Store& store = copy.stores[0];
  store.tensor = program_->add_temporary(carrier_of(dtype), size_of(padded));
  store.offset = offset_in(padded);
  body_.steps[step] = {
      .kind = Step::Kind::load, .dtype = dtype, .index = store.offset, .number = store.tensor};
  body_.remove_unused_steps();
  return with_plain_axes(std::move(copy), ir::Group::Kind::map);
}

void Problem::replace_image(Image image, int tensor, DType dtype) {
  body_.sizes.push_back(product(image.shape()));
  body_.image = std::move(image);
  body_.steps[step_of(0)] = {.kind = Step::Kind::load, .dtype = dtype, .number = tensor};
  body_.remove_unused_steps();
}

void Problem::replace_depth(const ir::Axis& axis, const Index& value) {
  body_.substitute(ir::Indices{depth().variable}, ir::Indices{value});
  body_.columns = {axis};
}

Body Problem::split_depth(const Index& splits) {
  const ir::Axis split = {Index::variable(splits), splits};
  Body combine = body_;
  combine.image.reset();
  combine.columns = {split};
  body_.rows.insert(body_.rows.begin(), split);
  Axes axes = body_.rows;
  std::erase_if(axes, [](const ir::Axis& axis) { return axis.extent == 1; });
  body_.sizes.push_back(size_of(axes));
  body_.stores.clear();
  for (const Product& product : body_.products) {
    const int tensor = program_->add_temporary(sum_dtype(), size_of(axes));
    body_.stores.push_back({.tensor = tensor, .offset = offset_in(axes), .value = product.sum});
    combine.steps[combine.steps[product.sum].operands[0]] = {
        .kind = Step::Kind::load, .dtype = sum_dtype(), .index = offset_in(axes), .number = tensor};
  }
  body_.remove_unused_steps();
  return Problem(*program_, std::move(combine)).as_reduction();
}

Body Problem::as_reduction() const {
  Body body = with_plain_axes(body_, ir::Group::Kind::reduce);
  body.simplify_axes();
  return body;
}

}  // namespace kiln::codegen::matmul
