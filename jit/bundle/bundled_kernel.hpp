// One custom kernel of an open bundle.
#pragma once

#include <memory>

#include "jit/bundle/contents_reader.hpp"
#include "jit/custom/image.hpp"

namespace kiln::bundle {

class BundledKernel {
 public:
  BundledKernel(std::shared_ptr<const ContentsReader> contents, const StoredKernel& kernel)
      : contents_(std::move(contents)), kernel_(kernel) {}

  /// For a target that `custom::kernel_target` has made. Throws, saying what differs, if it has
  /// none.
  std::shared_ptr<const custom::Image> image(const Target& target) const;

  /// Makes `find_installed_image` look here.
  void install() const;

 private:
  std::shared_ptr<const ContentsReader> contents_;
  const StoredKernel& kernel_;
};

/// What a bundle that was installed has for `source`, or null.
std::shared_ptr<const custom::Image> find_installed_image(const custom::Source& source,
                                                          const Target& target);

}  // namespace kiln::bundle
