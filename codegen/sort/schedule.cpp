#include "codegen/sort/schedule.hpp"

#include "base/error.hpp"

namespace kiln::codegen {

void schedule_sort(ProgramBuilder& /*program*/, Body /*body*/) {
  fail(ErrorKind::internal, "there is no schedule for a sort");
}

}  // namespace kiln::codegen
