#include "jit/profile/nvtx.hpp"

#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>
#endif

#include "base/environment.hpp"

namespace kiln::profiling {

#ifdef NVTX_VERSION

namespace {

nvtxDomainHandle_t nvtx_domain() {
  static nvtxDomainRegistration* const domain = nvtxDomainCreateA("Kiln");
  return domain;
}

}  // namespace

bool nvtx_is_wanted() {
  // This is how a tool gives NVTX its library.
  static const bool is_wanted = environment("NVTX_INJECTION64_PATH").has_value();
  return is_wanted;
}

void push_nvtx_range(const std::string& name) {
  if (nvtx_is_wanted()) {
    nvtxEventAttributes_t attributes = {};
    attributes.version = NVTX_VERSION;
    attributes.size = sizeof attributes;
    attributes.messageType = NVTX_MESSAGE_TYPE_ASCII;
    attributes.message.ascii = name.c_str();
    nvtxDomainRangePushEx(nvtx_domain(), &attributes);
  }
}

void pop_nvtx_range() {
  if (nvtx_is_wanted()) {
    nvtxDomainRangePop(nvtx_domain());
  }
}

#else

bool nvtx_is_wanted() {
  return false;
}

void push_nvtx_range(const std::string& /*name*/) {}

void pop_nvtx_range() {}

#endif

}  // namespace kiln::profiling
