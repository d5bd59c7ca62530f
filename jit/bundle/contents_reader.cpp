#include "jit/bundle/contents_reader.hpp"

#include "base/error.hpp"
#include "jit/bundle/encoding.hpp"
#include "jit/bundle/validation.hpp"
#include "jit/statistics.hpp"
#include "runtime/kernel_resources.hpp"

namespace kiln::bundle {

template <class Read>
auto ContentsReader::reading(const Read& read) const {
  try {
    return read();
  } catch (const Unreadable& error) {
    if (error.cause() == Unreadable::Cause::newer) {
      fail(ErrorKind::io, "{}: the bundle needs a newer Kiln: {}", file_.name(), error.what());
    }
    file_.damaged(error.what());
  }
}

ContentsReader::ContentsReader(std::string bytes, std::string name)
    : file_(std::move(bytes), std::move(name)) {
  reading([&] {
    index_ = decode<Index>(file_.index());
    for (const StoredFunction& function : index_.functions) {
      validate(function);
    }
  });
}

const std::vector<Family>& ContentsReader::families(const StoredFunction& function,
                                                    const TargetPart& target) const {
  const std::scoped_lock lock(mutex_);
  if (!families_.contains(&target)) {
    reading([&] {
      auto families = decode<std::vector<Family>>(file_.part(target.part));
      for (const Family& family : families) {
        validate(family, function);
      }
      families_.emplace(&target, std::move(families));
    });
  }
  return families_.at(&target);
}

StoredPlan ContentsReader::plan(const StoredFunction& function, const Family& family,
                                const Variant& variant) const {
  return reading([&] {
    auto stored = decode<StoredPlan>(file_.part(variant.plan_part));
    validate(stored, family, function);
    for (const int guard : variant.guards) {
      stored.plan.guards.push_back(family.guards[guard]);
    }
    return stored;
  });
}

StoredImage ContentsReader::image(const TargetPart& target) const {
  return reading([&] {
    auto stored = decode<StoredImage>(file_.part(target.part));
    validate(stored);
    return stored;
  });
}

runtime::Binary ContentsReader::binary(const StoredBinary& stored) const {
  return {.code = file_.part(stored.code_part), .portable = file_.part(stored.portable_part)};
}

std::shared_ptr<runtime::Kernel> ContentsReader::load(const StoredBinary& stored,
                                                      runtime::Device& device) const {
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<runtime::Kernel>& kernel =
      kernels_[{&device, stored.code_part, stored.portable_part, stored.entry}];
  if (kernel == nullptr) {
    const runtime::Binary unpacked = binary(stored);
    try {
      kernel = with_resources(device.load(unpacked, stored.entry), unpacked, stored.entry);
    } catch (const Error& error) {
      fail(error.kind(), "{}: {}", file_.name(), error.what());
    }
  }
  detail::count_cache_hit();
  return kernel;
}

}  // namespace kiln::bundle
