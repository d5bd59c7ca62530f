#include "tests/amd/double/emulation.hpp"

#include <utility>

#include "base/environment.hpp"
#include "base/error.hpp"
#include "base/files.hpp"
#include "cache/key.hpp"
#include "jit/kernel_cache.hpp"

namespace hsa_double {

using kiln::runtime::emu::Module;
using kiln::runtime::emu::Region;

std::shared_ptr<const Module> emulate(std::string_view processor, std::string_view code,
                                      const std::string& entry) {
  const std::string file =
      fmt::format("{}/{}.src", kiln::environment("KILN_DUMP_DIR").value_or("$KILN_DUMP_DIR"),
                  kiln::cache::Key::of(std::array{code}).hex());
  try {
    const kiln::codegen::KernelSource source = {entry, kiln::read_file(file, SIZE_MAX / 2)};
    const auto binaries =
        kiln::detail::build_binaries(kiln::emulated_target(processor), {&source, 1}, false);
    return std::make_shared<const Module>(binaries.front()->code, entry);
  } catch (const kiln::Error& error) {
    violation(fmt::format("a code object can't be emulated: {}", error.what()));
  }
}

void run_emulated(const Work& dispatch) {
  const auto find_region = [&](const void* pointer) -> Region {
    for (const auto& allocation : dispatch.allocations) {
      if (pointer >= allocation->data && pointer <= allocation->data + allocation->bytes) {
        return {allocation->data, allocation->bytes};
      }
    }
    return {};
  };
  const Module& module = *dispatch.kernel->emulated;
  require(std::cmp_equal(module.wave(), dispatch.kernel->metadata.wave),
          "the code object's wave size is not its target's");
  // The emulator has no dynamic shared memory, and compiles no kernel that uses it.
  kiln::runtime::LaunchShape shape = dispatch.shape;
  shape.dynamic_shared_bytes = 0;
  try {
    module.run(shape, dispatch.arguments, find_region);
  } catch (const kiln::Error& error) {
    violation(error.what());
  }
}

}  // namespace hsa_double
