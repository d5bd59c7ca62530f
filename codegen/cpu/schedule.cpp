#include "codegen/cpu/schedule.hpp"

#include "base/error.hpp"

namespace kiln::codegen {

void schedule_for_cpu(ProgramBuilder& /*program*/, Body /*body*/) {
  fail(ErrorKind::internal, "there is no schedule for the CPU");
}

}  // namespace kiln::codegen
