// What Kiln does when the hardware fails, which the double can be told to do.
#include <cstdlib>

#include "runtime/registry.hpp"
#include "tests/amd/hip_kernels.hpp"
#include "tests/amd/violations/child.hpp"

namespace kiln::test {
namespace {

/// Fails one stream, and waits on another that depends on it. Everything is released on the way
/// out.
void wait_behind_failure(const runtime::Binary& binary, const char* failure) {
  runtime::Device& device = runtime::device_named("hip:0");
  const auto failing = device.create_stream();
  const auto waiting = device.create_stream();
  const auto kernel = device.load(binary, "append");
  const auto from = device.allocate(4, failing);
  const auto to = device.allocate(4, failing);
  setenv("HSA_DOUBLE_FAIL", failure, 1);
  failing->launch(*kernel, {}, PointerAndNumber{from->address(), 1}.bytes());
  failing->copy_on_device(to->address(), from->address(), 4);
  waiting->wait(*failing->record());
  waiting->synchronize();
}

TEST_CASE("a failure of the device is an error, not a hang or a crash") {
  const runtime::Binary binary = hip_kernels(parse_target("gfx90a"));
  const auto errors_after = [&](const char* failure) {
    return in_child([&] { wait_behind_failure(binary, failure); }).errors;
  };
  CHECK(errors_after("nothing") == "");
  CHECK(errors_after("queue") ==
        "hip:0 has stopped after a queue error: HSA_STATUS_ERROR_EXCEPTION");
  CHECK(errors_after("fault") == "hip:0 has stopped after a memory fault at address 0xbad000");
  CHECK(errors_after("hang") ==
        "hip:0 has stopped after a hang or an ECC error, which reset the GPU");
  CHECK(errors_after("copy") == "hip:0 has stopped after a failed copy");
}

}  // namespace
}  // namespace kiln::test
