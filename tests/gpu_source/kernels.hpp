// Hand-built kernels that between them use every instruction. They are run on the emulator and
// compiled for real GPUs.
#pragma once

#include <vector>

#include "base/scalar.hpp"
#include "codegen/kernel/kernel.hpp"

namespace kiln::test {

inline constexpr int kThreads = 128;

/// `(a, b, out)`: `out[i][k]` is `ops[k](a[i], b[i], a[i])`, as `dtype`.
codegen::Kernel operations_kernel(DType dtype, const std::vector<ir::ElementOp>& ops);

/// Every operation that the kernel IR has on f32 or f64.
std::vector<ir::ElementOp> float_operations(DType dtype);

/// `(in, out)`: each thread casts `lanes` elements.
codegen::Kernel cast_kernel(DType from, DType to, int lanes);

/// `(out)`: stores each constant's bits as a u64.
codegen::Kernel constants_kernel(const std::vector<Scalar>& constants);

/// `(in, out, i32 count)`: each thread moves eight elements in each of these ways, into a section
/// of `out` of its own. Loads are masked to the first `count` elements, a multiple of 8 but for
/// `lane_masks`, which takes three fewer.
enum class Move : std::uint8_t {
  aligned,
  half_aligned,
  unaligned,
  lane_masks,
  gathered_backwards,
  picked_backwards,
  through_shared,
  through_variable,
};
inline constexpr int kMoveCount = static_cast<int>(Move::through_variable) + 1;
codegen::Kernel moves_kernel(DType dtype);

/// `(in, sums, total, i32 width)`: a block sums its row of `in`, and adds that to `total`.
codegen::Kernel row_sum_kernel(DType dtype, int wave);

/// `(indices, record, i64 limit)`: reports any index that is not under `limit`.
codegen::Kernel fault_kernel();

/// `(bf16 in, bf16 out, i32 width)`: scales rows that it holds packed in `kRowVectors` vectors of
/// eight a thread, as the row schedules do. Blocks of a cluster exchange a value.
inline constexpr int kRowVectors = 8;
codegen::Kernel held_row_kernel(int wave, int cluster);

}  // namespace kiln::test
