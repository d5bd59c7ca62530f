#include "codegen/cpu/matmul_writer.hpp"

#include "base/arithmetic.hpp"
#include "base/dtype.hpp"
#include "codegen/cpu/segments.hpp"
#include "codegen/kernel/element.hpp"
#include "codegen/schedule/walk.hpp"

namespace kiln::codegen::cpu {
namespace {

using ir::Index;
using ir::Indices;

// This many multiplications take a few microseconds, which is what it costs to wake the threads.
constexpr std::int64_t kBlockTerms = std::int64_t{1} << 17;

bool has_feature(const Target& target, std::string_view feature) {
  return target.cpu_features.find(feature) != std::string::npos;
}

}  // namespace

int sum_lanes(const matmul::Problem& problem, std::int64_t extent) {
  int lanes = problem.program().target().vector_bytes / dtype_bytes(problem.sum_dtype());
  while (lanes > 2 && extent <= lanes / 2) {
    lanes /= 2;
  }
  return lanes;
}

int sum_registers(const Target& target) {
  const int registers = has_feature(target, "+avx512f") || has_feature(target, "+neon") ? 32 : 16;
  return registers * 3 / 4;
}

// The spare vector of each row spreads a column over the cache's sets.
MatmulWriter::MatmulWriter(const matmul::Problem& problem, int lanes, std::int64_t rows,
                           std::int64_t columns)
    : problem_(problem),
      writer_(problem.program(), problem.body(), "matmul"),
      lanes_(lanes),
      columns_(round_up(columns, lanes)),
      pitch_(columns_ * problem.products() + lanes),
      sums_(builder().shared_buffer(problem.sum_dtype(), rows * pitch_)) {}

Value MatmulWriter::zeros() {
  return builder().splat(builder().constant({problem_.sum_dtype(), 0}), lanes_);
}

void MatmulWriter::launch(const Indices& counts, const Index& terms, std::string schedule,
                          const std::function<void(const Indices&)>& task) {
  const Indices shape = concatenated(extents_of(problem_.batch()), counts);
  const Index count = product(shape);
  const Index each = max(floor_div(kBlockTerms, max(terms, 1)), 1);
  writer_.launch(ceil_div(count, each), 1, std::move(schedule), [&](const Index& block) {
    repeat_share(writer_, count, each, block, [&](const Index& number) {
      const Indices position = unflatten(number, shape);
      const auto own = position.end() - std::ssize(counts);
      batch_.assign(position.begin(), own);
      task({own, position.end()});
    });
  });
}

Index MatmulWriter::length_within(const Index& start, const Index& most, const Index& end) {
  const Index length = max(min(end - start, most), 0);
  return length.constant() ? length : indices().bind(indices().emit(length), most.range().max + 1);
}

void MatmulWriter::for_each_vector(const ir::Axis& axis, const Index& length, int group,
                                   const VectorBody& body) {
  const Index whole = floor_div(length, lanes_);
  repeat(writer_, whole, [&](const Index& vector) { body(vector, {}); });
  if (floor_mod(axis.extent, std::int64_t{lanes_} * group) == 0) {
    return;
  }
  const Index rest = ceil_div(length, std::int64_t{lanes_} * group) * group - whole;
  repeat(writer_, rest, [&](const Index& extra) {
    const Index vector = whole + extra;
    body(vector, indices().below(vector * lanes_ + lane(), length));
  });
}

Point MatmulWriter::point_of(int operand, const Index& line, const Index& depth, Value mask) {
  const Indices place = operand == 0 ? Indices{line, 0, depth} : Indices{0, line, depth};
  return {writer_, concatenated(batch_, place), lanes_, mask};
}

void MatmulWriter::prefetch(int number, const Index& line, const Index& depth) {
  if (problem_.strided_matrix(number)) {
    const Step& load = problem_.body().steps[problem_.step_of(number)];
    const Index offset = point_of(number, line, depth, {}).locate(load.index);
    builder().prefetch(writer_.buffer(load.number), indices().emit(offset));
  }
}

Value MatmulWriter::operand(int number, const Index& line, const Index& depth, Value mask) {
  Point point = point_of(number, line, depth, mask);
  const int step = problem_.step_of(number);
  const Value widened =
      emit_cast(builder(), point.value(step), point.steps()[step].dtype, problem_.sum_dtype());
  const Value vector = builder().splat(widened, lanes_);
  return mask ? builder().where(mask, vector, zeros()) : vector;
}

void MatmulWriter::multiply_add(Value sum, Value left, Value right) {
  const Target& target = writer_.target();
  const bool fuses = is_float(problem_.sum_dtype()) &&
                     (has_feature(target, "+fma") || has_feature(target, "+neon"));
  const Value before = builder().read(sum);
  builder().assign(sum, fuses ? builder().element(ir::ElementOp::fma, {left, right, before})
                              : builder().add(before, builder().multiply(left, right)));
}

Value MatmulWriter::load(int buffer, const Index& offset) {
  return builder().load(buffer, indices().emit(offset), lanes_);
}

void MatmulWriter::store(int buffer, const Index& offset, Value value) {
  builder().store(buffer, indices().emit(offset), value);
}

Index MatmulWriter::sum_offset(const Index& row, int product, const Index& column) const {
  return row * pitch_ + product * columns_ + column;
}

void MatmulWriter::finish_row(const Index& held, const Index& row, const Index& column,
                              const Index& width) {
  // No offset depends on a single column, so its stores can't take a vector.
  const int lanes = problem_.columns().extent == 1 ? 1 : lanes_;
  const auto finish = [&](const Index& vector, Value mask) {
    const Index own_column = column + vector * lanes + indices().lane(lanes);
    Point point(writer_, concatenated(batch_, {row, own_column, 0}), lanes, mask);
    for (int product = 0; product < problem_.products(); ++product) {
      const Value offset = indices().emit(sum_offset(held, product, vector * lanes));
      point.set(problem_.body().products[product].sum, builder().load(sums_, offset, lanes));
    }
    write_points({&point, 1}, problem_.body().stores);
  };
  lanes == 1 ? finish(0, {}) : for_each_vector(problem_.columns(), width, 1, finish);
}

}  // namespace kiln::codegen::cpu
