// Readers, executables and symbols.
#include <utility>

#include "base/error.hpp"
#include "base/immortal.hpp"
#include "tests/amd/double/emulation.hpp"
#include "tests/amd/double/state.hpp"

namespace hsa_double {
namespace {

/// It refers to the caller's bytes, which must stay as they are while it lives.
struct Reader {
  std::string_view borrowed;
  std::string copy;
};

struct Executable {
  bool frozen = false;
  std::vector<std::shared_ptr<Reader>> readers;
  std::map<std::string, std::uint64_t> kernels;  ///< Handles by symbol.
};

Table<Reader>& readers() {
  static const kiln::Immortal<Table<Reader>> table("code object reader");
  return *table;
}

Table<Executable>& executables() {
  static const kiln::Immortal<Table<Executable>> table("executable");
  return *table;
}

void require_intact(const Reader& reader) {
  require(reader.borrowed == reader.copy, "a code object changed while its reader lived");
}

}  // namespace
}  // namespace hsa_double

using namespace hsa_double;

hsa_status_t hsa_code_object_reader_create_from_memory(
    const void* code_object, size_t size, hsa_code_object_reader_t* code_object_reader) {
  const Lock lock = enter();
  require(code_object != nullptr && size != 0, "an empty code object");
  const std::string_view bytes(static_cast<const char*>(code_object), size);
  return answer(code_object_reader,
                readers().add(std::make_shared<Reader>(Reader{bytes, std::string(bytes)})));
}

hsa_status_t hsa_code_object_reader_destroy(hsa_code_object_reader_t code_object_reader) {
  const Lock lock = enter();
  require_intact(*readers().at(code_object_reader.handle));
  readers().destroy(code_object_reader.handle);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_executable_create_alt(
    hsa_profile_t profile, hsa_default_float_rounding_mode_t default_float_rounding_mode,
    const char* /*options*/, hsa_executable_t* executable) {
  const Lock lock = enter();
  require(profile == HSA_PROFILE_BASE, "an executable's profile is not its agent's");
  require(default_float_rounding_mode != HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT,
          "an executable has no rounding mode");
  return answer(executable, executables().add(std::make_shared<Executable>()));
}

hsa_status_t hsa_executable_load_agent_code_object(
    hsa_executable_t executable, hsa_agent_t agent, hsa_code_object_reader_t code_object_reader,
    const char* /*options*/, hsa_loaded_code_object_t* /*loaded_code_object*/) {
  const Lock lock = enter();
  Executable& into = *executables().at(executable.handle);
  require(!into.frozen, "a load into a frozen executable");
  const Reader& reader = *into.readers.emplace_back(readers().at(code_object_reader.handle));
  require_intact(reader);
  kiln::runtime::hsa::CodeObject object;
  try {
    object = kiln::runtime::hsa::read_code_object(reader.copy);
  } catch (const kiln::Error& error) {
    violation(error.what());
  }
  require(object.processor == processor_of(agent), "code for {} was loaded on a {}",
          object.processor, processor_of(agent));
  for (const auto& metadata : object.kernels) {
    into.kernels[metadata.symbol] = state().kernels.add(
        std::make_shared<LoadedKernel>(LoadedKernel{metadata, agent.handle, reader.copy}));
  }
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_executable_freeze(hsa_executable_t executable, const char* /*options*/) {
  Lock lock = enter();
  const std::shared_ptr<Executable> frozen = executables().at(executable.handle);
  require(!std::exchange(frozen->frozen, true), "an executable was frozen twice");
  for (const auto& [symbol, handle] : frozen->kernels) {
    LoadedKernel& kernel = *state().kernels.at(handle);
    lock.unlock();
    auto emulated = emulate(processor_of({kernel.agent}), kernel.code, kernel.metadata.name);
    lock.lock();
    kernel.emulated = std::move(emulated);
  }
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_executable_destroy(hsa_executable_t executable) {
  const Lock lock = enter();
  for (const auto& [symbol, handle] : executables().at(executable.handle)->kernels) {
    state().kernels.destroy(handle);
  }
  executables().destroy(executable.handle);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_executable_get_symbol_by_name(hsa_executable_t executable, const char* symbol_name,
                                               const hsa_agent_t* agent,
                                               hsa_executable_symbol_t* symbol) {
  const Lock lock = enter();
  const auto& kernels = executables().at(executable.handle)->kernels;
  const auto found = kernels.find(symbol_name);
  if (found == kernels.end() || agent == nullptr ||
      agent->handle != state().kernels.at(found->second)->agent) {
    return HSA_STATUS_ERROR_INVALID_SYMBOL_NAME;
  }
  return answer(symbol, found->second);
}

hsa_status_t hsa_executable_symbol_get_info(hsa_executable_symbol_t executable_symbol,
                                            hsa_executable_symbol_info_t attribute, void* value) {
  const Lock lock = enter();
  require(attribute == HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT, "an unknown symbol attribute");
  // A kernel has no address until its executable is frozen.
  const bool frozen = state().kernels.at(executable_symbol.handle)->emulated != nullptr;
  return answer(value, frozen ? executable_symbol.handle : 0);
}
