#include "runtime/cuda/driver.hpp"

#include <array>

#include "base/error.hpp"
#include "base/library.hpp"

namespace kiln::cuda {
namespace {

constexpr int kOldestDriver = 12000;
constexpr int kCapturesEarlyStarts = 12030;

Library open_driver() {
  // The second folder is where some container runtimes mount the driver.
  const std::array<std::string, 2> candidates = {"libcuda.so.1",
                                                 "/usr/local/nvidia/lib64/libcuda.so.1"};
  return Library::open("NVIDIA's driver", candidates);
}

/// 0 if it won't say, as the toolkit's stub library won't.
int version_of_driver(const Library& library) {
  int version = 0;
  return library.get<Result(int*)>("cuDriverGetVersion")(&version) == Result::success ? version : 0;
}

std::string spell_cuda_version(int number) {
  return fmt::format("{}.{}", number / 1000, number % 1000 / 10);
}

Driver start_driver() {
  const Library library = open_driver();
  // Before the entry points are bound, since an old driver lacks some.
  if (const int version = version_of_driver(library); version > 0 && version < kOldestDriver) {
    fail(ErrorKind::unavailable,
         "NVIDIA's driver supports CUDA {}, and Kiln needs one for {} or later",
         spell_cuda_version(version), spell_cuda_version(kOldestDriver));
  }
  Driver driver;
#define KILN_BIND(symbol, type) library.bind(driver.symbol, #symbol);
  KILN_CUDA_ENTRY_POINTS(KILN_BIND)
  if (const Result result = driver.cuInit(0); result != Result::success) {
    fail(ErrorKind::unavailable, "NVIDIA's driver did not start: {}", driver.describe(result));
  }
  driver.can_start_early = version_of_driver(library) >= kCapturesEarlyStarts;
  if (driver.can_start_early) {
    KILN_CUDA_LATER_ENTRY_POINTS(KILN_BIND)
  }
#undef KILN_BIND
  return driver;
}

}  // namespace

int installed_driver_version() {
  try {
    return version_of_driver(open_driver());
  } catch (const Error&) {
    return 0;
  }
}

const Driver& Driver::get() {
  static const Driver driver = start_driver();
  driver.check_not_forked();
  return driver;
}

std::string Driver::describe(Result result) const {
  const char* name = nullptr;
  const char* words = nullptr;
  if (cuGetErrorName(result, &name) != Result::success ||
      cuGetErrorString(result, &words) != Result::success) {
    return fmt::format("error {}", static_cast<int>(result));
  }
  return fmt::format("{} ({})", words, name);
}

std::string Driver::version() const {
  int number = 0;
  check(cuDriverGetVersion(&number), "report its version");
  return spell_cuda_version(number);
}

void Driver::raise(Result result, std::string_view action) const {
  fail(result == Result::out_of_memory ? ErrorKind::out_of_memory : ErrorKind::device,
       "CUDA failed to {}: {}{}", action, describe(result),
       result == Result::invalid_handle
           ? "; a borrowed stream must be alive, and of the device's context"
           : "");
}

int Context::attribute(DeviceAttribute which) const {
  driver.check_not_forked();
  int value = 0;
  driver.check(driver.cuDeviceGetAttribute(&value, which, device), "describe the device");
  return value;
}

OutsideCapture::OutsideCapture(const Context& context) : scope_(context), driver_(context.driver) {
  driver_.check(driver_.cuThreadExchangeStreamCaptureMode(&other_mode_), "set the capture mode");
}

OutsideCapture::~OutsideCapture() {
  driver_.cuThreadExchangeStreamCaptureMode(&other_mode_);
}

}  // namespace kiln::cuda
