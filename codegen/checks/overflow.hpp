// Overflow checks. Each signed operation is repeated in f64, where it is inexact but can't wrap. A
// result that wrapped is off by a multiple of 2^bits, and no rounding comes near half of that. One
// rule so serves every width, and sums and products in whatever order a schedule takes them.
#pragma once

#include "codegen/schedule/kernel_writer.hpp"
#include "ir/graph.hpp"

namespace kiln::codegen {

/// `graph` with an OverflowCheck after each operation that can overflow a signed integer.
ir::Graph with_overflow_checks(const ir::Graph& graph);

/// Emits the OverflowCheck `node` for the lanes in `mask`, and returns `wrapped`.
Value emit_overflow_check(KernelWriter& writer, const ir::Node& node, Value wrapped, Value exact,
                          Value mask);

}  // namespace kiln::codegen
