// An open bundle: its parts, checked as they are read, and its kernels, loaded once for a device.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <tuple>
#include <vector>

#include "cache/bundle_file.hpp"
#include "jit/bundle/contents.hpp"
#include "runtime/device.hpp"

namespace kiln::bundle {

/// Any thread may use it. Damage is an ErrorKind::io that starts with the bundle's name.
class ContentsReader {
 public:
  ContentsReader(std::string bytes, std::string name);

  const cache::BundleFile& file() const { return file_; }
  const Index& index() const { return index_; }

  const std::vector<Family>& families(const StoredFunction& function,
                                      const TargetPart& target) const;
  StoredPlan plan(const StoredFunction& function, const Family& family,
                  const Variant& variant) const;
  StoredImage image(const TargetPart& target) const;
  runtime::Binary binary(const StoredBinary& stored) const;
  std::shared_ptr<runtime::Kernel> load(const StoredBinary& stored, runtime::Device& device) const;

 private:
  template <class Read>
  auto reading(const Read& read) const;

  cache::BundleFile file_;
  Index index_;

  mutable std::mutex mutex_;
  mutable std::map<const TargetPart*, std::vector<Family>> families_;
  mutable std::map<std::tuple<const runtime::Device*, int, int, std::string>,
                   std::shared_ptr<runtime::Kernel>>
      kernels_;
};

}  // namespace kiln::bundle
