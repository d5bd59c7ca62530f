#include "runtime/cuda/kernel.hpp"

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
    int fixed = 0;
    driver.check(
        driver.cuFuncGetAttribute(&fixed, FunctionAttribute::static_shared_bytes, function_),
        "describe a kernel");
    const int most = context_.attribute(DeviceAttribute::max_shared_bytes_opt_in) - fixed;
    driver.check(
        driver.cuFuncSetAttribute(function_, FunctionAttribute::max_dynamic_shared_bytes, most),
        "give a kernel more shared memory");
  });
}

}  // namespace kiln::cuda
