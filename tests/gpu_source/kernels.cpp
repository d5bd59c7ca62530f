#include "tests/gpu_source/kernels.hpp"

#include "base/dtype.hpp"
#include "codegen/kernel/builder.hpp"

namespace kiln::test {
namespace {

using codegen::Builder;
using codegen::Kernel;
using codegen::Value;
using ir::ElementOp;

Builder start(const char* name) {
  Builder builder(name);
  builder.kernel().max_threads = kThreads;
  return builder;
}

Value plus(Builder& b, Value value, std::int64_t constant) {
  return b.with_integer(ElementOp::add, value, constant);
}

Value times(Builder& b, Value value, std::int64_t constant) {
  return b.with_integer(ElementOp::multiply, value, constant);
}

Value global_thread(Builder& b) {
  return b.add(times(b, b.block_index(), kThreads), b.thread_index());
}

Value wave_reduce(Builder& b, ElementOp op, Value value, int wave) {
  const Value lane = b.with_integer(ElementOp::bit_and, b.thread_index(), wave - 1);
  for (int bit = wave / 2; bit > 0; bit /= 2) {
    value = b.element(op, {value, b.shuffle(value, b.with_integer(ElementOp::bit_xor, lane, bit))});
  }
  return value;
}

Value eight_from(Builder& b, Value first) {
  std::vector<Value> lanes(8);
  for (int lane = 0; lane < 8; ++lane) {
    lanes[lane] = plus(b, first, lane);
  }
  return b.compose(lanes);
}

}  // namespace

Kernel operations_kernel(DType dtype, const std::vector<ElementOp>& ops) {
  Builder b = start("operations");
  const Value thread = global_thread(b);
  const Value x = b.load(b.global_buffer(dtype, false), thread);
  const Value y = b.load(b.global_buffer(dtype, false), thread);
  const int out = b.global_buffer(dtype, true);
  for (int number = 0; number < std::ssize(ops); ++number) {
    std::vector<Value> operands = {x, y, x};
    operands.resize(ir::arity_of(ops[number]));
    b.store(out, plus(b, times(b, thread, std::ssize(ops)), number),
            b.cast(b.element(ops[number], operands), dtype));
  }
  return std::move(b).finish();
}

std::vector<ElementOp> float_operations(DType dtype) {
  std::vector<ElementOp> ops;
  for (int number = static_cast<int>(ElementOp::negative); number < ir::kElementOpCount; ++number) {
    const auto op = static_cast<ElementOp>(number);
    if (ir::accepts(op, dtype) && op != ElementOp::floor_divide && op != ElementOp::mod &&
        op != ElementOp::where) {
      ops.push_back(op);
    }
  }
  return ops;
}

Kernel cast_kernel(DType from, DType to, int lanes) {
  Builder b = start("convert");
  const Value first = times(b, global_thread(b), lanes);
  const Value x = b.load(b.global_buffer(from, false), first, lanes, {}, lanes * dtype_bytes(from));
  b.store(b.global_buffer(to, true), first, b.cast(x, to), {}, lanes * dtype_bytes(to));
  return std::move(b).finish();
}

Kernel constants_kernel(const std::vector<Scalar>& constants) {
  Builder b = start("constants");
  const int out = b.global_buffer(u64, true);
  for (int number = 0; number < std::ssize(constants); ++number) {
    // Keeps the builder from folding the constant into its bits.
    const Value value = b.read(b.variable(b.constant(constants[number])));
    b.store(out, b.integer(i32, number),
            b.cast(b.bitcast(value, unsigned_of(constants[number].dtype)), u64));
  }
  return std::move(b).finish();
}

Kernel moves_kernel(DType dtype) {
  Builder b = start("moves");
  const int in = b.global_buffer(dtype, false);
  const int out = b.global_buffer(dtype, true);
  const Value count = b.scalar_parameter(i32);
  const int bytes = dtype_bytes(dtype);
  const Value first = times(b, b.thread_index(), 8);
  const Value inside = b.less(first, count);
  const auto put = [&](Move move, Value value, int alignment) {
    b.store(out, plus(b, first, std::int64_t{8} * kThreads * static_cast<int>(move)), value, {},
            alignment);
  };
  const Value whole = b.load(in, first, 8, inside, 8 * bytes);
  put(Move::aligned, whole, 8 * bytes);
  // The builder would reuse `whole` for a load with the same operands.
  put(Move::half_aligned, b.load(in, b.opaque(first), 8, inside, 2 * bytes), 4 * bytes);
  put(Move::unaligned, b.load(in, b.opaque(first), 8, inside), bytes);
  const Value offsets = eight_from(b, first);
  put(Move::lane_masks, b.load(in, first, 8, b.less(offsets, plus(b, count, -3)), 8 * bytes),
      8 * bytes);
  const std::vector<int> backwards = {7, 6, 5, 4, 3, 2, 1, 0};
  put(Move::gathered_backwards, b.load(in, b.pick({offsets}, backwards), 8, inside), 8 * bytes);
  put(Move::picked_backwards, b.pick({b.opaque(whole)}, backwards), 8 * bytes);

  const int shared = b.shared_buffer(dtype, std::int64_t{8} * kThreads);
  b.store(shared, first, whole, inside, 8 * bytes);
  put(Move::through_shared, b.load(shared, first, 8, inside, 4 * bytes), 8 * bytes);

  const Value zeros = b.splat(b.constant({dtype, 0}), 8);
  const Value held = b.variable(zeros);
  b.branch(inside, [&] { b.assign(held, b.where(inside, whole, zeros)); });
  put(Move::through_variable, b.read(held), 8 * bytes);
  return std::move(b).finish();
}

Kernel row_sum_kernel(DType dtype, int wave) {
  Builder b = start("row_sum");
  const int in = b.global_buffer(dtype, false);
  const int sums = b.global_buffer(dtype, true);
  const int total = b.global_buffer(dtype, true);
  const Value width = b.scalar_parameter(i32);
  const Value thread = b.thread_index();
  const Value zero = b.integer(i32, 0);

  const Value own = b.variable(b.constant({dtype, 0}));
  b.loop(thread, width, b.integer(i32, kThreads), [&](Value column) {
    const Value element = b.load(in, b.add(b.multiply(b.block_index(), width), column));
    b.assign(own, b.add(b.read(own), element));
  });
  const int waves = kThreads / wave;
  const int partials = b.shared_buffer(dtype, waves);
  const Value lane = b.with_integer(ElementOp::fmod, thread, wave);
  b.store(partials, b.with_integer(ElementOp::divide, thread, wave),
          wave_reduce(b, ElementOp::add, b.read(own), wave), b.equal(lane, zero));
  b.barrier();
  const Value partial = b.load(partials, lane, 1, b.less(lane, b.integer(i32, waves)));
  const Value sum = b.shuffle(wave_reduce(b, ElementOp::add, partial, wave), b.integer(i32, 1));
  b.store(sums, b.block_index(), sum, b.equal(thread, zero));
  b.atomic_add(total, zero, sum, b.equal(thread, b.integer(i32, kThreads - 1)));
  return std::move(b).finish();
}

Kernel fault_kernel() {
  Builder b = start("check_indices");
  const Value index = b.load(b.global_buffer(i64, false), global_thread(b));
  const int record = b.global_buffer(u8, true);
  const Value limit = b.scalar_parameter(i64);
  b.branch(b.element(ElementOp::less_equal, {limit, index}),
           [&] { b.fault(record, FaultCode::gather_index, index, limit); });
  return std::move(b).finish();
}

Kernel held_row_kernel(int wave, int cluster) {
  Builder b = start("held_row");
  b.kernel().cluster = cluster;
  b.kernel().min_blocks = 4;
  const int in = b.global_buffer(bf16, false);
  const int out = b.global_buffer(bf16, true);
  const Value width = b.scalar_parameter(i32);
  const Value column = times(b, b.thread_index(), 8);
  const Value first = b.add(b.multiply(b.block_index(), width), column);
  const auto offset = [&](int vector) {
    return plus(b, first, std::int64_t{8} * kThreads * vector);
  };
  const auto inside = [&](int vector) {
    return b.less(plus(b, column, std::int64_t{8} * kThreads * vector), width);
  };

  std::vector<Value> row(kRowVectors);
  for (int vector = 0; vector < kRowVectors; ++vector) {
    row[vector] = b.load(in, offset(vector), 8, inside(vector), 16);
  }
  Value top = b.real(f32, 0);
  for (const Value packed : row) {
    for (int lane = 0; lane < 8; ++lane) {
      top = b.element(ElementOp::maximum, {top, b.lane(b.cast(packed, f32), lane)});
    }
  }
  top = wave_reduce(b, ElementOp::maximum, top, wave);
  if (cluster > 1) {
    const int slots = b.shared_buffer(f32, kThreads);
    b.cluster_arrive(false);
    b.cluster_wait();
    b.cluster_store(slots, b.thread_index(), top, b.integer(i32, 0));
    b.cluster_arrive(true);
    b.cluster_wait();
    top = b.load(slots, b.thread_index());
  }
  for (int vector = 0; vector < kRowVectors; ++vector) {
    const Value x = b.subtract(b.cast(b.opaque(row[vector]), f32), top);
    b.store(out, offset(vector), b.cast(b.element(ElementOp::fast_exp2, {x}), bf16), inside(vector),
            16);
  }
  return std::move(b).finish();
}

}  // namespace kiln::test
