#include "runtime/cuda/kernel.hpp"

#include <algorithm>
#include <bit>

#include "base/error.hpp"

namespace kiln::cuda {
namespace {

/// From the comment that starts the PTX: "Cuda compilation tools, release 13.0, V13.0.88".
std::string_view toolkit_version(std::string_view ptx) {
  constexpr std::string_view kLead = "release ";
  const std::size_t lead = ptx.find(kLead);
  if (lead == std::string_view::npos) {
    return "unknown";
  }
  ptx.remove_prefix(lead + kLead.size());
  return ptx.substr(0, ptx.find_first_not_of("0123456789."));
}

ModuleHandle load_module(const Context& context, const runtime::Binary& binary,
                         const std::string& entry) {
  const Driver& driver = context.driver;
  ModuleHandle module = nullptr;
  Result result = Result::no_binary_for_gpu;
  if (!binary.code.empty()) {
    result = driver.cuModuleLoadData(&module, binary.code.data());
  }
  if (result == Result::no_binary_for_gpu && !binary.portable.empty()) {
    result = driver.cuModuleLoadData(&module, binary.portable.c_str());
  }
  if (result != Result::success) {
    fail(result == Result::out_of_memory ? ErrorKind::out_of_memory : ErrorKind::device,
         "{} can't load kernel {}: {}; the driver supports CUDA {}, and the toolkit that compiled "
         "the kernel is {}",
         context.name, entry, driver.describe(result), driver.version(),
         toolkit_version(binary.portable));
  }
  return module;
}

}  // namespace

CudaKernel::CudaKernel(const Context& context, Spares<ModuleHandle>& retired,
                       const runtime::Binary& binary, const std::string& entry)
    : context_(context), retired_(retired) {
  const Driver& driver = context.driver;
  const OutsideCapture scope(context);
  module_ = load_module(context, binary, entry);
  const Result result = driver.cuModuleGetFunction(&function_, module_, entry.c_str());
  if (result != Result::success) {
    retired.add(module_);
    driver.check(result, fmt::format("find kernel {} in its binary", entry));
  }
}

void CudaKernel::allow_large_shared_memory() const {
  std::call_once(large_shared_memory_allowed_, [this] {
    const Driver& driver = context_.driver;
    const OutsideCapture scope(context_);
    const int most = most_dynamic_shared_bytes();
    driver.check(
        driver.cuFuncSetAttribute(function_, FunctionAttribute::max_dynamic_shared_bytes, most),
        "give a kernel more shared memory");
  });
}

int CudaKernel::attribute(FunctionAttribute name) const {
  int value = 0;
  context_.driver.check(context_.driver.cuFuncGetAttribute(&value, name, function_),
                        "describe a kernel");
  return value;
}

int CudaKernel::most_dynamic_shared_bytes() const {
  return context_.attribute(DeviceAttribute::max_shared_bytes_opt_in) -
         attribute(FunctionAttribute::static_shared_bytes);
}

runtime::KernelLimits CudaKernel::limits(std::uint32_t dynamic_shared_bytes) const {
  if (dynamic_shared_bytes > 0) {
    allow_large_shared_memory();
  }
  const OutsideCapture scope(context_);
  const int max_threads = attribute(FunctionAttribute::max_threads);
  int blocks = 0;
  int threads = 0;
  const auto ask = [&](int limit) {
    context_.driver.check(context_.driver.cuOccupancyMaxPotentialBlockSize(
                              &blocks, &threads, function_, nullptr, dynamic_shared_bytes, limit),
                          "work out a kernel's occupancy");
    return blocks * threads;
  };
  // The driver prefers the largest block, but small ones finish sooner and are as often as full.
  const int limit = std::min(max_threads, 256);
  if (const int with_small_blocks = ask(limit); ask(max_threads) <= with_small_blocks) {
    ask(limit);
  }
  return {.max_threads = static_cast<std::uint32_t>(max_threads),
          .max_dynamic_shared_bytes = static_cast<std::uint32_t>(most_dynamic_shared_bytes()),
          .best_threads = static_cast<std::uint32_t>(threads > 0 ? threads : limit),
          .resident_blocks = static_cast<std::uint32_t>(std::max(blocks, 1))};
}

std::span<std::byte> CudaKernel::variable(const std::string& symbol) const {
  const OutsideCapture scope(context_);
  Address address = 0;
  std::size_t bytes = 0;
  context_.driver.check(
      context_.driver.cuModuleGetGlobal_v2(&address, &bytes, module_, symbol.c_str()),
      fmt::format("find variable {} in its binary", symbol));
  return {std::bit_cast<std::byte*>(address), bytes};
}

}  // namespace kiln::cuda
