#include "codegen/attention/problem.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/dtype.hpp"
#include "codegen/matmul/problem.hpp"

namespace kiln::codegen::attention {
namespace {

using ir::Axes;
using ir::ElementOp;
using ir::Index;

constexpr std::int64_t kLargestSize = 1 << 27;
constexpr std::int64_t kMostRowsInAll = std::int64_t{1} << 30;

// A named size costs at most one binary for each of these, and one for all above.
constexpr std::array kBatchClasses = {1, 4, 16, 64};
constexpr std::array kRowClasses = {4, 16, 64, 256, 1024};
constexpr std::array kKeyClasses = {256, 2048};
constexpr std::array kHeadClasses = {32, 64, 128, Problem::kLargestHead};

int last_reduction(const Body& body) {
  return body.anchors(body.stages()).back();
}

int append(Body& body, Step step) {
  for (const int operand : step.operands) {
    step.stage = std::max(step.stage, body.steps[operand].stage);
  }
  step.stage += step.kind == Step::Kind::reduce ? 1 : 0;
  body.steps.push_back(std::move(step));
  return static_cast<int>(body.steps.size()) - 1;
}

int append_element(Body& body, ElementOp op, std::vector<int> operands) {
  const DType dtype = ir::is_comparison(op) ? boolean : body.steps[operands.back()].dtype;
  return append(body, {.kind = Step::Kind::element,
                       .dtype = dtype,
                       .operands = std::move(operands),
                       .element = op,
                       .cost = cost_of(op)});
}

int append_constant(Body& body, DType dtype, double value) {
  return append(body, {.dtype = dtype, .constant = Scalar::from_double(dtype, value)});
}

// A body that is not an attention's may not have an axis of one element.
Axes without_single(Axes axes) {
  std::erase_if(axes, [](const ir::Axis& axis) { return axis.extent == 1; });
  return axes;
}

// The result from those of the parts of the keys, each weighted by its share of the total.
int append_combination(Body& body, std::span<const Store> parts, DType dtype) {
  const auto load = [&](const Store& part) {
    return append(
        body,
        {.kind = Step::Kind::load, .dtype = dtype, .index = part.offset, .number = part.tensor});
  };
  const auto reduce = [&](ir::ReduceOp op, int term) {
    return append(body,
                  {.kind = Step::Kind::reduce, .dtype = dtype, .operands = {term}, .reduce = op});
  };
  const int highest = load(parts[1]);
  const int below =
      append_element(body, ElementOp::subtract, {highest, reduce(ir::ReduceOp::max, highest)});
  const int factor = append_element(body, ElementOp::exp, {below});
  const int weight = append_element(body, ElementOp::multiply, {factor, load(parts[2])});
  const int term = append_element(body, ElementOp::multiply, {weight, load(parts[0])});
  const int sum = reduce(ir::ReduceOp::sum, term);
  // The total is at least 1, unless no part had a key.
  const int total =
      append_element(body, ElementOp::maximum,
                     {reduce(ir::ReduceOp::sum, weight), append_constant(body, dtype, 0.5)});
  return append_element(body, ElementOp::divide, {sum, total});
}

}  // namespace

std::vector<bool> steps_moving_with(const Body& body, const Axes& axes) {
  std::vector<bool> moves;
  for (const Step& step : body.steps) {
    const auto in_index = [&](const ir::Axis& axis) {
      return depends_on(step.index, axis.variable);
    };
    moves.push_back(
        std::ranges::any_of(axes, in_index) || (step.mask != kNoStep && moves[step.mask]) ||
        std::ranges::any_of(step.operands, [&](int operand) -> bool { return moves[operand]; }));
  }
  return moves;
}

Problem::Problem(ProgramBuilder& program, Body body)
    : program_(&program), body_(std::move(body)), result_(last_reduction(body_)) {
  Assumptions& assumptions = program.assumptions();
  const auto is_within = [&](const Index& size, std::int64_t most) {
    return assumptions.at_most(-size, -1) && assumptions.at_most(size, most);
  };
  has_ordinary_sizes_ =
      is_within(depth().extent, kLargestHead) && is_within(channels().extent, kLargestHead) &&
      is_within(queries().extent, kLargestSize) && is_within(keys().extent, kLargestSize) &&
      is_within(size_of(batch()) * queries().extent, kMostRowsInAll);
}

Axes Problem::batch() const {
  return {body_.rows.begin(), body_.rows.end() - (group_.extent == 1 ? 2 : 3)};
}

ir::Indices Problem::position(const Place& place) const {
  ir::Indices position = place.batch;
  if (group_.extent != 1) {
    position.push_back(floor_mod(place.row, group_.extent));
  }
  position.insert(position.end(),
                  {floor_div(place.row, group_.extent), place.channel, place.key, place.depth});
  return position;
}

int Problem::step_of(Operand operand) const {
  if (operand == Operand::values) {
    return step_of(ir::Attention::kValues);
  }
  return body_.steps[step_of(ir::Attention::kProduct)].operands[operand == Operand::keys ? 1 : 0];
}

bool Problem::moves_with(int step, const ir::Axis& axis) const {
  return steps_moving_with(body_, {axis})[step];
}

std::int64_t Problem::estimated_batches() const {
  return matmul::estimate(program_->assumptions(), size_of(batch()), kBatchClasses);
}

std::int64_t Problem::estimated_rows() const {
  return matmul::estimate(program_->assumptions(), rows(), kRowClasses);
}

std::int64_t Problem::estimated_keys() const {
  return matmul::estimate(program_->assumptions(), keys().extent, kKeyClasses);
}

int Problem::depth_bound() const {
  return static_cast<int>(matmul::estimate(program_->assumptions(), depth().extent, kHeadClasses));
}

int Problem::channel_bound() const {
  return static_cast<int>(
      matmul::estimate(program_->assumptions(), channels().extent, kHeadClasses));
}

std::string Problem::describe() const {
  return fmt::format("attention of {} into {}, over {}", dtype_name(input_dtype()),
                     to_string(extents_of(body_.rows)), to_string(extents_of(body_.columns)));
}

const ir::Axis& Problem::lines_of(Operand operand) const {
  return operand == Operand::queries ? queries() : keys();
}

const ir::Axis& Problem::across(Operand operand) const {
  return operand == Operand::values ? channels() : depth();
}

int Problem::run() const {
  return kVectorAlignment / dtype_bytes(input_dtype());
}

std::optional<Matrix> Problem::matrix(Operand operand) const {
  const Step& load = body_.steps[step_of(operand)];
  if (load.kind != Step::Kind::load || load.mask != kNoStep ||
      !program_->tensor(load.number).aligned) {
    return std::nullopt;
  }
  Assumptions& assumptions = program_->assumptions();
  const ir::Axis& lines = lines_of(operand);
  const ir::Axis& along = across(operand);
  const bool is_padded = std::ranges::find(padded_tensors_, load.number) != padded_tensors_.end();
  const Index width = is_padded ? ceil_div(along.extent, run()) * run() : along.extent;
  const std::optional<Index> line_stride =
      lines.extent == 1 ? width : stride_of(load.index, lines.variable);
  if (!line_stride || !line_stride->is_uniform() ||
      (!is_padded && stride_of(load.index, along.variable) != Index(1))) {
    return std::nullopt;
  }
  Index start = substitute(load.index, ir::Indices{along.variable}, ir::Indices{0});
  if (!assumptions.divisible(width, run()) || !assumptions.divisible(start, run()) ||
      !assumptions.at_most(-*line_stride, -1)) {
    return std::nullopt;
  }
  Matrix matrix = {load.number, 0, ir::Indices(), *line_stride, width};
  for (const ir::Axis& axis : batch()) {
    const std::optional<Index> stride = stride_of(start, axis.variable);
    if (!stride || !stride->is_uniform() || !assumptions.at_most(-*stride, 0)) {
      matrix.batch_strides.reset();
      break;
    }
    matrix.batch_strides->push_back(*stride);
  }
  const Axes all = joined(body_.rows, body_.columns);
  matrix.start = substitute(start, variables_of(all), ir::Indices(all.size(), 0));
  return matrix;
}

Body Problem::stage(Operand operand) {
  const int step = step_of(operand);
  const DType dtype = input_dtype();
  const ir::Axis& along = across(operand);
  Body copy = {.steps = body_.steps, .sizes = body_.sizes, .description = body_.description};
  for (const ir::Axis& axis : Axes(body_.rows.begin(), body_.rows.end() - 2)) {
    if (moves_with(step, axis)) {
      copy.rows.push_back(axis);
    }
  }
  copy.rows = without_single(joined(copy.rows, {lines_of(operand)}));
  const Index width = ceil_div(along.extent, run()) * run();
  const Index line_start = offset_in(copy.rows) * width;
  const ir::Axis padded = {Index::variable(width), width};
  copy.rows.push_back(padded);

  int value = step;
  const bool is_whole = program_->assumptions().divisible(along.extent, run());
  const Index read = is_whole ? padded.variable : min(padded.variable, along.extent - 1);
  copy.substitute(ir::Indices{along.variable}, ir::Indices{read});
  if (lines_of(operand).extent == 1) {
    copy.substitute(ir::Indices{lines_of(operand).variable}, ir::Indices{0});
  }
  if (!is_whole) {
    const int inside =
        append(copy, {.kind = Step::Kind::test, .index = along.extent - 1 - padded.variable});
    value = append_element(copy, ElementOp::where, {inside, step, append_constant(copy, dtype, 0)});
  }
  const int tensor = program_->add_temporary(dtype, size_of(copy.rows));
  padded_tensors_.push_back(tensor);
  copy.sizes.push_back(size_of(copy.rows));
  copy.stores = {{.tensor = tensor, .offset = line_start + padded.variable, .value = value}};
  copy.remove_unused_steps();
  copy.simplify_axes();

  // The old step may have other users, so the load is a new one, ahead of them all.
  const auto shift = [](int& number) { number += number == kNoStep ? 0 : 1; };
  for (Step& each : body_.steps) {
    std::ranges::for_each(each.operands, shift);
    shift(each.mask);
  }
  for (Store& store : body_.stores) {
    shift(store.value);
    shift(store.mask);
  }
  body_.steps.insert(body_.steps.begin(), {.kind = Step::Kind::load,
                                           .dtype = dtype,
                                           .index = line_start + along.variable,
                                           .number = tensor});
  ++result_;
  if (operand == Operand::values) {
    body_.steps[result_].operands[ir::Attention::kValues] = 0;
  } else {
    body_.steps[step_of(ir::Attention::kProduct)].operands[operand == Operand::keys ? 1 : 0] = 0;
  }
  drop_unused_steps();
  return copy;
}

void Problem::pack_group() {
  const Axes axes = batch();
  if (axes.empty() || group_.extent != 1 || !has_ordinary_sizes_) {
    return;
  }
  const std::vector<bool> moves = steps_moving_with(body_, {axes.back()});
  if (!moves[step_of(Operand::keys)] && !moves[step_of(Operand::values)] &&
      !moves[step_of(ir::Attention::kLengths)]) {
    group_ = axes.back();
  }
}

Body Problem::split_keys(const Index& splits) {
  const ir::Axis split = {Index::variable(splits), splits};
  const Body whole = body_;
  splits_ = splits;
  body_.rows.insert(body_.rows.begin(), split);
  body_.stores.clear();
  for (const bool per_row : {false, true, true}) {
    const Axes axes = without_single({body_.rows.begin(), body_.rows.end() - (per_row ? 1 : 0)});
    body_.sizes.push_back(size_of(axes));
    body_.stores.push_back({.tensor = program_->add_temporary(sum_dtype(), size_of(axes)),
                            .offset = offset_in(axes),
                            .value = result_,
                            .per_row = per_row});
  }

  Body combine = {.kind = ir::Group::Kind::reduce,
                  .rows = without_single(whole.rows),
                  .columns = {split},
                  .stores = whole.stores,
                  .sizes = body_.sizes,
                  .description = whole.description};
  const int combined = append_combination(combine, body_.stores, sum_dtype());
  const auto renumber = [&](int& number) {
    number = number == result_ ? combined : number == kNoStep ? kNoStep : number + combined + 1;
  };
  for (Step step : whole.steps) {
    std::ranges::for_each(step.operands, renumber);
    renumber(step.mask);
    combine.steps.push_back(std::move(step));
  }
  for (Store& store : combine.stores) {
    renumber(store.value);
    renumber(store.mask);
  }
  combine.remove_unused_steps();
  combine.simplify_axes();
  drop_unused_steps();
  return combine;
}

void Problem::drop_unused_steps() {
  body_.remove_unused_steps();
  result_ = last_reduction(body_);
}

}  // namespace kiln::codegen::attention
