// What the tests need beyond Kiln's own use of the driver, to play the part of its caller.
#pragma once

#include "runtime/cuda/api.hpp"

namespace kiln::cuda {

using GraphExecHandle = struct OpaqueGraphExec*;

#define KILN_CUDA_CALLER_ENTRY_POINTS(X)                                                    \
  X(cuCtxCreate_v2, Result(ContextHandle*, unsigned, int))                                  \
  X(cuCtxDestroy_v2, Result(ContextHandle))                                                 \
  X(cuStreamDestroy_v2, Result(StreamHandle))                                               \
  X(cuStreamBeginCapture_v2, Result(StreamHandle, CaptureMode))                             \
  X(cuStreamEndCapture, Result(StreamHandle, GraphHandle*))                                 \
  X(cuGraphGetNodes, Result(GraphHandle, GraphNodeHandle*, std::size_t*))                   \
  X(cuGraphInstantiateWithFlags, Result(GraphExecHandle*, GraphHandle, unsigned long long)) \
  X(cuGraphLaunch, Result(GraphExecHandle, StreamHandle))                                   \
  X(cuGraphDestroy, Result(GraphHandle))                                                    \
  X(cuGraphExecDestroy, Result(GraphExecHandle))

struct CallerApi {
#define KILN_DECLARE(symbol, type) std::add_pointer_t<type> symbol = nullptr;
  KILN_CUDA_CALLER_ENTRY_POINTS(KILN_DECLARE)
#undef KILN_DECLARE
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
