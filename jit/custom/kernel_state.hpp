// What the copies of a Kernel share.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "jit/custom/image.hpp"
#include "jit/custom/loaded_kernel.hpp"
#include "jit/custom/source.hpp"
#include "kiln/kernel.hpp"

namespace kiln::detail {

class KernelState {
 public:
  /// Gives the image for a target, which `custom::kernel_target` has made, or throws.
  using FindImage = std::function<std::shared_ptr<const custom::Image>(const Target&)>;

  explicit KernelState(std::shared_ptr<const custom::Source> source);

  /// For a kernel that has been built already, as one in a bundle has.
  KernelState(std::string name, FindImage find_image);

  /// The same loaded kernels as `untyped`, once `declared` is found to be what they take.
  KernelState(std::shared_ptr<KernelState> untyped, std::vector<KernelParameter> declared);

  const std::string& name() const { return name_; }

  /// Null if it was not made from source.
  const std::shared_ptr<const custom::Source>& source() const { return source_; }

  /// Made once for each target.
  std::shared_ptr<const custom::Image> image(const Target& target);

  /// After the first call for a device, it takes no lock.
  const custom::LoadedKernel& on(runtime::Device& device) { return *link(device).kernel; }

 private:
  struct Link {
    std::shared_ptr<const custom::LoadedKernel> kernel;
    std::unique_ptr<const Link> next;
  };

  const Link* find_link(const runtime::Device& device) const;
  const Link& link(runtime::Device& device);

  std::string name_;
  std::shared_ptr<const custom::Source> source_;
  FindImage find_image_;
  std::shared_ptr<KernelState> untyped_;

  std::recursive_mutex mutex_;
  std::vector<std::pair<std::string, std::shared_ptr<const custom::Image>>> images_;
  std::unique_ptr<const Link> loaded_;
  std::atomic<const Link*> published_ = nullptr;  ///< `loaded_`, for those without the lock.
};

}  // namespace kiln::detail
