#include "jit/custom/loaded_kernel.hpp"

#include <algorithm>
#include <cstring>
#include <limits>

#include "base/arithmetic.hpp"
#include "base/dtype.hpp"
#include "base/error.hpp"
#include "jit/custom/access.hpp"
#include "jit/profile/watch.hpp"
#include "jit/scratch.hpp"
#include "jit/statistics.hpp"
#include "runtime/kernel_resources.hpp"

namespace kiln::custom {
namespace {

using GridKind = detail::KernelAccess::GridKind;

std::int64_t volume(Dim3 size) {
  return size.x * size.y * size.z;
}

std::array<std::uint32_t, 3> extents_of(Dim3 size) {
  return {static_cast<std::uint32_t>(size.x), static_cast<std::uint32_t>(size.y),
          static_cast<std::uint32_t>(size.z)};
}

// Which elements a user's kernel touches is not known, so each of its tensors counts once.
std::vector<profiling::WatchedCall::Operand> operands_of(
    const Image& image, std::span<const KernelArgument> arguments) {
  std::vector<profiling::WatchedCall::Operand> operands;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const KernelParameter& parameter = image.parameters[i];
    if (const Tensor* tensor = detail::KernelAccess::tensor(arguments[i])) {
      operands.push_back({parameter.name.empty() ? fmt::format("parameter {}", i) : parameter.name,
                          storage_bytes(tensor->dtype(), tensor->size()), parameter.writable});
    }
  }
  return operands;
}

}  // namespace

LoadedKernel::LoadedKernel(std::shared_ptr<const Image> image, runtime::Device& device)
    : image_(std::move(image)),
      device_(device),
      layout_(*image_),
      kernel_(with_resources(device.load_custom(image_->binary, image_->entry), image_->binary,
                             image_->entry)),
      limits_(kernel_->limits(0)),
      has_wide_parameter_(std::ranges::any_of(
          image_->parameters, [](const KernelParameter& each) { return each.alignment > 8; })) {}

Grid LoadedKernel::choose_shape(const Grid& wanted) const {
  const runtime::KernelLimits limits =
      wanted.shared_bytes() == 0
          ? limits_
          : kernel_->limits(static_cast<std::uint32_t>(wanted.shared_bytes()));
  const std::int64_t size = wanted.blocks().x;
  std::int64_t threads = limits.best_threads;
  std::int64_t resident = limits.resident_blocks;
  // Halving a block keeps the occupancy, and spreads a small launch over more of the device.
  constexpr std::int64_t kSmallBlock = 128;
  while (threads % (2 * kSmallBlock) == 0 && ceil_div(size, threads) < resident) {
    threads /= 2;
    resident *= 2;
  }
  const std::int64_t blocks = ceil_div(size, threads);
  const bool looping = detail::KernelAccess::kind(wanted) == GridKind::looping;
  return Grid::dynamic(looping ? std::min(blocks, resident) : blocks, threads,
                       wanted.shared_bytes());
}

Grid LoadedKernel::shape(const Grid& wanted) const {
  if (wanted.shared_bytes() > limits_.max_dynamic_shared_bytes) {
    fail(ErrorKind::argument,
         "kernel {}: a block asks for {} bytes of dynamic shared memory, and {} has {} for it",
         image_->name, wanted.shared_bytes(), device_.name(), limits_.max_dynamic_shared_bytes);
  }
  const Grid grid =
      detail::KernelAccess::kind(wanted) == GridKind::exact ? wanted : choose_shape(wanted);
  const std::int64_t threads = volume(grid.threads());
  if (threads > limits_.max_threads) {
    fail(ErrorKind::argument,
         "kernel {}: a block has {} threads, and its launch bounds or registers allow {} on {}",
         image_->name, threads, limits_.max_threads, device_.name());
  }
  if (device_.target().backend == Backend::hip &&
      volume(grid.blocks()) > std::numeric_limits<std::uint32_t>::max() / threads) {
    fail(ErrorKind::argument,
         "kernel {}: a launch on an AMD GPU has fewer than 2^32 work-items, not {} blocks of {}; "
         "use Grid::looping",
         image_->name, volume(grid.blocks()), threads);
  }
  return grid;
}

void LoadedKernel::launch(runtime::Stream& stream, const Grid& grid,
                          std::span<const KernelArgument> arguments) const {
  detail::Scratch<std::byte, 4096> memory;
  const std::span<std::byte> block = memory.take(layout_.bytes());
  layout_.write(arguments, device_, block);
  if (image_->takes_fault_record) {
    const FaultRecord* record = stream.fault_record();
    std::memcpy(block.data(), static_cast<const void*>(&record), sizeof(void*));
  }
  const Grid exact = shape(grid);
  if (volume(exact.blocks()) == 0) {
    return;
  }
  runtime::LaunchShape launch_shape = {
      .blocks = extents_of(exact.blocks()),
      .threads = extents_of(exact.threads()),
      .dynamic_shared_bytes = static_cast<std::uint32_t>(exact.shared_bytes())};
  if (has_wide_parameter_) {
    launch_shape.parameter_offsets = layout_.offsets();
  }
  if (profiling::is_watched()) [[unlikely]] {
    profiling::WatchedCall(image_->name)
        .launch({stream, *kernel_, launch_shape, block}, operands_of(*image_, arguments));
  } else {
    stream.launch(*kernel_, launch_shape, block);
  }
  detail::count_launch();
}

void* LoadedKernel::variable(std::string_view name, std::size_t bytes) const {
  const auto symbol = image_->variables.find(std::string(name));
  if (symbol == image_->variables.end()) {
    fail(ErrorKind::argument, "kernel {}: '{}' is not among KernelOptions::variables", image_->name,
         name);
  }
  const std::span<std::byte> memory = kernel_->variable(symbol->second);
  if (bytes > memory.size()) {
    fail(ErrorKind::argument, "kernel {}: variable {} has {} bytes, not {}", image_->name, name,
         memory.size(), bytes);
  }
  return memory.data();
}

}  // namespace kiln::custom
