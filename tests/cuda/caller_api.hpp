// What the tests need beyond Kiln's own use of the driver, to play the part of its caller.
#pragma once

#include "runtime/cuda/api.hpp"

namespace kiln::cuda {

#define KILN_CUDA_CALLER_ENTRY_POINTS(X)                        \
  X(cuCtxCreate_v2, Result(ContextHandle*, unsigned, int))      \
  X(cuCtxDestroy_v2, Result(ContextHandle))                     \
  X(cuStreamDestroy_v2, Result(StreamHandle))                   \
  X(cuStreamBeginCapture_v2, Result(StreamHandle, CaptureMode)) \
  X(cuStreamEndCapture, Result(StreamHandle, GraphHandle*))     \
  X(cuGraphGetNodes, Result(GraphHandle, GraphNodeHandle*, std::size_t*))

struct CallerApi {
#define KILN_DECLARE(symbol, type) std::add_pointer_t<type> symbol = nullptr;
  KILN_CUDA_CALLER_ENTRY_POINTS(KILN_DECLARE)
#undef KILN_DECLARE
};

/// What the double has seen. Its function `cuda_double_counts` fills one in.
struct DoubleCounts {
  long kernel_launches = 0;
  long graph_launches = 0;
  long graphs_built = 0;  ///< Node by node, and not by a capture.
  long graphs_alive = 0;
  long node_updates = 0;
  long early_edges = 0;
  long modules_loaded = 0;
  long imports_open = 0;
  long peers_enabled = 0;
};

/// The parameters of the tests' one kernel, which waits `cycles` and then sets `out[t]` to
/// `in[t] + addend` in each thread `t`. The struct has padding at its end.
struct SlowAdd {
  void* out;
  const void* in;
  long long cycles;
  int addend;
};

}  // namespace kiln::cuda
