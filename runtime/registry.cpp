#include "runtime/registry.hpp"

#include <array>
#include <functional>
#include <map>
#include <mutex>

#include "base/error.hpp"
#include "base/fork.hpp"
#include "base/immortal.hpp"
#include "base/parse_number.hpp"
#include "runtime/cpu/backend.hpp"
#include "runtime/cuda/backend.hpp"
#include "runtime/emu/backend.hpp"
#include "runtime/hsa/backend.hpp"

namespace kiln::runtime {
namespace {

/// Looks for a back end's devices once.
template <Discovery (*discover)()>
const Discovery& remembered() {
  static const Immortal<Discovery> found(discover());
  return *found;
}

struct GpuBackend {
  std::string_view prefix;
  const Discovery& (*discover)();
  std::unique_ptr<Device> (*open)(int ordinal);
};

/// In order of preference.
constexpr std::array kGpuBackends = {
    GpuBackend{"cuda", remembered<discover_cuda>, open_cuda},
    GpuBackend{"hip", remembered<discover_hip>, open_hip},
};

[[noreturn]] void fail_unknown(std::string_view name) {
  fail(ErrorKind::unavailable,
       "unknown device '{}'; devices look like cpu, cuda:0, hip:0, emu:sm_80 or emu:gfx90a", name);
}

std::unique_ptr<Device> open_gpu(const GpuBackend& backend, std::string_view name,
                                 std::string_view number) {
  const int ordinal = parse_number<int>(number).value_or(-1);
  // A device has one spelling, so that it is opened once.
  if (ordinal < 0 || std::to_string(ordinal) != number) {
    fail_unknown(name);
  }
  const Discovery& found = backend.discover();
  if (found.count == 0) {
    fail(ErrorKind::unavailable, "device {} is not available: {}", name, found.why_none);
  }
  if (ordinal >= found.count) {
    fail(ErrorKind::unavailable, "device {} is not available: the last one is {}:{}", name,
         backend.prefix, found.count - 1);
  }
  return backend.open(ordinal);
}

std::unique_ptr<Device> open_device(std::string_view name) {
  if (name == "cpu") {
    return open_cpu();
  }
  const std::size_t colon = name.find(':');
  if (colon == std::string_view::npos) {
    fail_unknown(name);
  }
  const std::string_view prefix = name.substr(0, colon);
  const std::string_view rest = name.substr(colon + 1);
  if (prefix == "emu") {
    return open_emulator(rest);
  }
  for (const GpuBackend& backend : kGpuBackends) {
    if (prefix == backend.prefix) {
      return open_gpu(backend, name, rest);
    }
  }
  fail_unknown(name);
}

Device& find_or_open(std::string_view name, const std::function<std::unique_ptr<Device>()>& open) {
  const Activity activity;
  static std::mutex mutex;
  static const Immortal<std::map<std::string, std::unique_ptr<Device>, std::less<>>> devices;
  const std::scoped_lock lock(mutex);
  auto found = devices->find(name);
  if (found == devices->end()) {
    found = devices->emplace(name, open()).first;
  }
  return *found->second;
}

}  // namespace

Device& device_named(std::string_view name) {
  return find_or_open(name, [&] { return open_device(name); });
}

Device& device_of_context(void* context) {
  if (context == nullptr) {
    fail(ErrorKind::argument, "Device::borrow was given a null context");
  }
  const CallersContext found = identify_cuda_context(context);
  return find_or_open(found.name, [&] {
    return found.is_primary ? open_cuda(found.ordinal) : open_cuda_context(found);
  });
}

std::vector<BackendStatus> gpu_backends() {
  std::vector<BackendStatus> statuses;
  statuses.reserve(kGpuBackends.size());
  for (const GpuBackend& backend : kGpuBackends) {
    statuses.push_back({backend.prefix, backend.discover()});
  }
  return statuses;
}

std::string first_device_name() {
  for (const GpuBackend& backend : kGpuBackends) {
    if (backend.discover().count > 0) {
      return fmt::format("{}:0", backend.prefix);
    }
  }
  return "cpu";
}

}  // namespace kiln::runtime
