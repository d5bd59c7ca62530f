#include "jit/tuning/scratch_launch.hpp"

#include <algorithm>
#include <bit>

#include "base/arithmetic.hpp"
#include "base/dtype.hpp"
#include "base/error.hpp"
#include "jit/custom/access.hpp"
#include "runtime/access.hpp"

namespace kiln::detail {
namespace {

constexpr std::uintptr_t kKeptAlignment = 256;

/// Memory that one tensor, or several that overlap, can reach.
struct CopiedRegion {
  std::uintptr_t begin;
  std::uintptr_t end;
  std::uintptr_t place = 0;  ///< In the scratch memory.
};

std::vector<CopiedRegion> regions_of(std::span<const KernelArgument> arguments) {
  using Form = KernelAccess::Form;
  std::vector<CopiedRegion> touched;
  for (std::size_t number = 0; number < arguments.size(); ++number) {
    const Form form = KernelAccess::form(arguments[number]);
    if (form == Form::container ||
        (form == Form::address && KernelAccess::pointer(arguments[number]) != nullptr)) {
      fail(ErrorKind::argument,
           "the tuner works on copies, and can't copy argument {}, which is {}", number,
           form == Form::container ? "a container" : "a bare address");
    }
    const Tensor* tensor = KernelAccess::tensor(arguments[number]);
    if (tensor != nullptr && tensor->size() != 0) {
      const auto& range = runtime::Access::of(*tensor).touched;
      touched.push_back({range.begin, range.end});
    }
  }
  std::ranges::sort(touched, {}, &CopiedRegion::begin);
  std::vector<CopiedRegion> regions;
  for (const CopiedRegion& region : touched) {
    if (!regions.empty() && region.begin < regions.back().end) {
      regions.back().end = std::max(regions.back().end, region.end);
    } else {
      regions.push_back(region);
    }
  }
  std::uintptr_t used = 0;
  for (CopiedRegion& region : regions) {
    region.place = used + (region.begin - used) % kKeptAlignment;
    used = region.place + (region.end - region.begin);
  }
  return regions;
}

Tensor memory_for(std::span<const CopiedRegion> regions, const Device& device) {
  const CopiedRegion last = regions.empty() ? CopiedRegion{0, 0} : regions.back();
  return Tensor::empty({static_cast<std::int64_t>(last.place + last.end - last.begin)}, u8, device);
}

}  // namespace

ScratchLaunch::ScratchLaunch(std::span<const KernelArgument> arguments, Stream stream)
    : stream_(std::move(stream)),
      arguments_(arguments.begin(), arguments.end()),
      memory_(memory_for(regions_of(arguments), stream_.device())) {
  auto* base = static_cast<std::byte*>(memory_.data());
  for (const CopiedRegion& region : regions_of(arguments)) {
    runtime::Access::of(stream_)->copy_on_device(
        base + region.place, std::bit_cast<const void*>(region.begin), region.end - region.begin);
    for (std::size_t number = 0; number < arguments.size(); ++number) {
      const Tensor* tensor = KernelAccess::tensor(arguments[number]);
      const auto address =
          std::bit_cast<std::uintptr_t>(tensor != nullptr ? tensor->data() : nullptr);
      if (address >= region.begin && address < region.end) {
        arguments_[number] =
            Tensor::borrow(base + region.place + (address - region.begin), tensor->shape(),
                           tensor->strides(), tensor->dtype(), stream_.device());
      }
    }
  }
}

void ScratchLaunch::restore(const ScratchLaunch& original) const {
  if (bytes() > 0) {
    runtime::Access::of(stream_)->copy_on_device(memory_.data(), original.memory_.data(), bytes());
  }
}

void ScratchLaunch::spoil(std::size_t argument) const {
  const runtime::TensorData& tensor =
      runtime::Access::of(*KernelAccess::tensor(arguments_[argument]));
  const std::vector<std::byte> filling(tensor.touched.end - tensor.touched.begin,
                                       is_float(tensor.dtype) ? std::byte{0x7b} : std::byte{0});
  if (!filling.empty()) {
    runtime::Access::of(stream_)->copy_to_device(std::bit_cast<void*>(tensor.touched.begin),
                                                 filling.data(), filling.size());
  }
}

}  // namespace kiln::detail
