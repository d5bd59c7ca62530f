#include "tests/amd/double/emulation.hpp"

#include <filesystem>
#include <utility>

#include "base/environment.hpp"
#include "base/error.hpp"
#include "base/files.hpp"
#include "cache/key.hpp"
#include "jit/custom/declarations.hpp"
#include "jit/kernel_cache.hpp"

namespace hsa_double {

using kiln::runtime::emu::Module;
using kiln::runtime::emu::Region;

namespace {

/// The source that was dumped at `stem`. A user's ends by naming its kernel, and may have headers.
kiln::codegen::KernelSource read_dump(const std::string& stem, const std::string& entry) {
  constexpr std::string_view kNaming = "\nKILN_SIGNATURE(";
  const std::string text = kiln::read_file(stem + ".src", SIZE_MAX / 2);
  const std::size_t naming = text.rfind(kNaming);
  if (naming == std::string::npos) {
    return {entry, text};
  }
  auto user = std::make_shared<kiln::detail::UserSource>();
  for (int number = 0;; ++number) {
    const std::string name = fmt::format("kiln-header-{}", number);
    if (!std::filesystem::exists(stem + "." + name)) {
      break;
    }
    user->headers.push_back(
        {name, kiln::custom::adapt_for_emulator(kiln::read_file(stem + "." + name, SIZE_MAX / 2))});
  }
  const std::size_t start = naming + kNaming.size();
  return {text.substr(start, text.rfind(')') - start), kiln::custom::adapt_for_emulator(text),
          user};
}

}  // namespace

std::shared_ptr<const Module> emulate(std::string_view processor, std::string_view code,
                                      const std::string& entry) {
  const std::string stem =
      fmt::format("{}/{}", kiln::environment("KILN_DUMP_DIR").value_or("$KILN_DUMP_DIR"),
                  kiln::cache::Key::of(std::array{code}).hex());
  try {
    const kiln::codegen::KernelSource source = read_dump(stem, entry);
    const auto binaries =
        kiln::detail::build_binaries(kiln::emulated_target(processor), {&source, 1}, false);
    return std::make_shared<const Module>(binaries.front()->code,
                                          source.entry.substr(0, source.entry.find('<')));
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
  kiln::runtime::LaunchShape shape = dispatch.shape;
  if (!module.is_users()) {
    shape.dynamic_shared_bytes = 0;  // The emulator has it for users' kernels alone.
  }
  try {
    module.run(shape, dispatch.arguments, find_region);
  } catch (const kiln::Error& error) {
    violation(error.what());
  }
}

}  // namespace hsa_double
