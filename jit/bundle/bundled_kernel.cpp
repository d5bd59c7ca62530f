#include "jit/bundle/bundled_kernel.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/immortal.hpp"
#include "jit/bundle/targets.hpp"
#include "jit/statistics.hpp"

namespace kiln::bundle {
namespace {

struct InstalledKernels {
  struct Build {
    std::shared_ptr<const ContentsReader> contents;
    const StoredKernel* kernel;
  };

  std::mutex mutex;
  std::vector<Build> all;
};

InstalledKernels& installed_kernels() {
  static const Immortal<InstalledKernels> installed;
  return *installed;
}

std::shared_ptr<const custom::Image> image_from(const ContentsReader& contents,
                                                const StoredKernel& kernel, StoredImage stored,
                                                const Target& target) {
  auto image = std::make_shared<custom::Image>();
  image->name = kernel.name;
  image->target = target.full_name();
  image->entry = stored.binary.entry;
  image->binary = contents.binary(stored.binary);
  image->parameters = std::move(stored.parameters);
  for (const auto& [name, symbol] : stored.variables) {
    image->variables.emplace(name, symbol);
  }
  detail::count_cache_hit();
  return image;
}

}  // namespace

std::shared_ptr<const custom::Image> BundledKernel::image(const Target& target) const {
  const std::vector<const TargetPart*> usable = usable_on(target, kernel_.targets);
  if (usable.empty()) {
    std::vector<std::string_view> names;
    std::ranges::transform(kernel_.targets, std::back_inserter(names), &TargetPart::target);
    fail(ErrorKind::unavailable, "kernel {}: the device needs code for {}, but {} has it for {}",
         kernel_.name, stored_name(target), contents_->file().name(), fmt::join(names, ", "));
  }
  return image_from(*contents_, kernel_, contents_->image(*usable.front()), target);
}

void BundledKernel::install() const {
  const std::scoped_lock lock(installed_kernels().mutex);
  installed_kernels().all.push_back({contents_, &kernel_});
}

std::shared_ptr<const custom::Image> find_installed_image(const custom::Source& source,
                                                          const Target& target) {
  const std::scoped_lock lock(installed_kernels().mutex);
  if (installed_kernels().all.empty()) {
    return nullptr;
  }
  const std::string digest = source.fingerprint().hex();
  for (const auto& [contents, kernel] : installed_kernels().all) {
    // A name may have been lengthened to tell it from another's.
    if (!kernel->name.starts_with(source.name)) {
      continue;
    }
    for (const TargetPart* part : usable_on(target, kernel->targets)) {
      if (StoredImage stored = contents->image(*part); stored.source_digest == digest) {
        return image_from(*contents, *kernel, std::move(stored), target);
      }
    }
  }
  return nullptr;
}

}  // namespace kiln::bundle
