#include "codegen/gpu/schedule.hpp"

#include <algorithm>

#include "codegen/attention/schedule.hpp"
#include "codegen/matmul/schedule.hpp"
#include "codegen/sort/schedule.hpp"

namespace kiln::codegen {

int gpu::vector_lanes(const Body& body) {
  const std::vector<Access> streams = body.streams();
  const auto [narrowest, widest] = std::ranges::minmax(streams, {}, &Access::bytes);
  return std::min(kVectorAlignment / narrowest.bytes, 2 * kVectorAlignment / widest.bytes);
}

void schedule_for_gpu(ProgramBuilder& program, Body body) {
  switch (body.kind) {
    case ir::Group::Kind::reduce:
      return gpu::schedule_reduce(program, std::move(body));
    case ir::Group::Kind::matmul:
      return schedule_matmul(program, std::move(body));
    case ir::Group::Kind::attention:
      return schedule_attention(program, std::move(body));
    case ir::Group::Kind::scan:
      return gpu::schedule_scan(program, std::move(body));
    case ir::Group::Kind::sort:
      return schedule_sort(program, body);
    default:
      if (gpu::interleaved_axis(program, body) || !gpu::try_schedule_transpose(program, body)) {
        gpu::schedule_map(program, std::move(body));
      }
  }
}

}  // namespace kiln::codegen
