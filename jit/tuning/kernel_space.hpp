// A custom kernel's candidates, and the place of their winner in the store.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "jit/custom/source.hpp"
#include "jit/tuning/record.hpp"
#include "kiln/tune.hpp"

namespace kiln::detail {

class KernelSpace {
 public:
  /// Throws unless the search makes sense. `search` must outlive it.
  KernelSpace(const Kernel& kernel, const KernelSearch& search,
              std::span<const KernelArgument> arguments);

  const Device& device() const { return device_; }
  const std::string& name() const { return source_->name; }

  /// The allowed combinations. The defaults are the first.
  const std::vector<KernelSettings>& candidates() const { return candidates_; }

  /// The kernel with `settings` as its macros, and with `checks` as well as its own.
  Kernel kernel_for(const KernelSettings& settings, const Checks& checks = {}) const;

  /// "BLOCK=128 UNROLL=4".
  static std::string name_of(const KernelSettings& settings);

  const TuningSubject& subject() const { return subject_; }

 private:
  std::shared_ptr<const custom::Source> source_;
  Device device_;
  std::vector<KernelSettings> candidates_;
  TuningSubject subject_;
};

}  // namespace kiln::detail
