#include "runtime/hsa/api.hpp"

#include "base/error.hpp"
#include "runtime/hsa/rocm.hpp"

namespace kiln::runtime::hsa {
namespace {

Api load() {
  const Library library =
      open_rocm_library("the HSA runtime", std::array<std::string, 1>{"libhsa-runtime64.so.1"});
  Api loaded;
#define KILN_BIND(name, type) library.bind(loaded.name, #name);
  KILN_HSA_FUNCTIONS(KILN_BIND)
#undef KILN_BIND
  return loaded;
}

}  // namespace

const Api& api() {
  static const Api loaded = load();
  return loaded;
}

std::string describe(Status status) {
  const char* text = nullptr;
  if (api().hsa_status_string(status, &text) != Status::success) {
    return fmt::format("HSA status {:#x}", static_cast<std::uint32_t>(status));
  }
  return text;
}

void check(Status status, std::string_view doing) {
  if (status != Status::success) {
    fail(ErrorKind::device, "the HSA runtime could not {}: {}", doing, describe(status));
  }
}

}  // namespace kiln::runtime::hsa
