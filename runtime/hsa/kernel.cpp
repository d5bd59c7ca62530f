#include "runtime/hsa/kernel.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <utility>

#include "base/error.hpp"

namespace kiln::runtime::hsa {
namespace {

/// The product of `sizes`, or 2^32 if it is no less.
std::uint64_t capped_product(std::initializer_list<std::array<std::uint32_t, 3>> sizes) {
  constexpr std::uint64_t kCap = std::uint64_t{1} << 32;
  std::uint64_t product = 1;
  for (const auto& axes : sizes) {
    for (const std::uint32_t size : axes) {
      product = std::min(product * size, kCap);
    }
  }
  return product;
}

std::uint16_t dimensions_of(const LaunchShape& shape) {
  std::uint16_t count = 3;
  while (count > 1 && shape.blocks[count - 1] == 1 && shape.threads[count - 1] == 1) {
    --count;
  }
  return count;
}

}  // namespace

LoadedKernel::LoadedKernel(Gpu& gpu, const Target& target, std::string code,
                           const std::string& entry)
    : code_(std::move(code)),
      max_shared_bytes_(target.shared_bytes),
      compute_units_(target.processors),
      handles_(gpu) {
  const CodeObject object = read_code_object(code_);
  if (object.processor != target.name) {
    fail(ErrorKind::device, "kernel '{}' was compiled for {}, but {} is a {}", entry,
         object.processor, gpu.name(), target.name);
  }
  metadata_ = object.kernel(entry);
  if (metadata_.dynamic_stack) {
    fail(ErrorKind::device, "kernel '{}' needs a stack of unknown size, as recursion does", entry);
  }
  if (metadata_.kernarg_bytes > kMaxKernargBytes ||
      metadata_.kernarg_alignment > kKernargAlignment) {
    fail(ErrorKind::device,
         "kernel '{}' takes {} bytes of arguments aligned to {}; the limits are {} and {}", entry,
         metadata_.kernarg_bytes, metadata_.kernarg_alignment, kMaxKernargBytes, kKernargAlignment);
  }
  for (const KernelMetadata::Argument& argument : metadata_.arguments) {
    if (argument.is_hidden()) {
      add_hidden_argument(argument);
    } else {
      explicit_bytes_ = std::max<std::size_t>(explicit_bytes_, argument.offset + argument.bytes);
    }
  }
  load_code();
}

void LoadedKernel::add_hidden_argument(const KernelMetadata::Argument& argument) {
  const std::string_view kind = argument.kind;
  const auto add = [&](HiddenValue value, int axis) {
    hidden_.push_back({value, axis, argument.offset, std::min(argument.bytes, 4U)});
  };
  const int axis = std::clamp(kind.back() - 'x', 0, 2);
  if (kind.starts_with("hidden_block_count_")) {
    add(HiddenValue::blocks, axis);
  } else if (kind.starts_with("hidden_group_size_")) {
    add(HiddenValue::threads, axis);
  } else if (kind == "hidden_grid_dims") {
    add(HiddenValue::dimensions, 0);
  } else if (kind == "hidden_dynamic_lds_size") {
    add(HiddenValue::dynamic_shared_bytes, 0);
  } else if (!kind.starts_with("hidden_remainder_") && !kind.starts_with("hidden_global_offset_") &&
             kind != "hidden_none") {
    fail(ErrorKind::device,
         "kernel '{}' needs {}, which Kiln does not supply; printf, assert and malloc are not "
         "available in kernels on AMD GPUs",
         metadata_.name, kind);
  }
}

void LoadedKernel::load_code() {
  const Api& hsa = api();
  const Agent agent = handles_.gpu.agent();
  check(hsa.hsa_code_object_reader_create_from_memory(code_.data(), code_.size(), &handles_.reader),
        "read a code object");
  check(hsa.hsa_executable_create_alt(handles_.gpu.info<Profile>(AgentInfo::profile),
                                      Rounding::nearest, nullptr, &handles_.executable),
        "create an executable");
  const Executable executable = handles_.executable;
  check(hsa.hsa_executable_load_agent_code_object(executable, agent, handles_.reader, nullptr,
                                                  nullptr),
        "load a code object");
  check(hsa.hsa_executable_freeze(executable, nullptr), "link a code object");
  Symbol symbol;
  check(
      hsa.hsa_executable_get_symbol_by_name(executable, metadata_.symbol.c_str(), &agent, &symbol),
      "find a kernel");
  check(hsa.hsa_executable_symbol_get_info(symbol, SymbolInfo::kernel_object, &kernel_object_),
        "find a kernel's address");
}

LoadedKernel::Handles::~Handles() {
  if (gpu.failed()) {
    return;
  }
  if (executable.handle != 0) {
    api().hsa_executable_destroy(executable);
  }
  if (reader.handle != 0) {
    api().hsa_code_object_reader_destroy(reader);
  }
}

KernelLimits LoadedKernel::limits(std::uint32_t dynamic_shared_bytes) const {
  // HSA does not work out occupancy. Registers are left out: a block too many only waits its turn.
  constexpr std::uint32_t kThreadsPerUnit = 2048;
  const std::uint32_t shared = std::max(metadata_.shared_bytes + dynamic_shared_bytes, 1U);
  const std::uint32_t fitting = std::max(max_shared_bytes_ / shared, 1U);
  const std::uint32_t threads =
      std::min(std::max(std::bit_floor(kThreadsPerUnit / fitting), 256U), metadata_.max_threads);
  return {.max_threads = metadata_.max_threads,
          .max_dynamic_shared_bytes =
              max_shared_bytes_ - std::min(max_shared_bytes_, metadata_.shared_bytes),
          .best_threads = threads,
          .resident_blocks = compute_units_ * std::min(kThreadsPerUnit / threads, fitting)};
}

std::span<std::byte> LoadedKernel::variable(const std::string& symbol) const {
  const Api& hsa = api();
  const Agent agent = handles_.gpu.agent();
  Symbol found;
  check(hsa.hsa_executable_get_symbol_by_name(handles_.executable, symbol.c_str(), &agent, &found),
        "find a variable");
  std::uint64_t address = 0;
  std::uint32_t bytes = 0;
  check(hsa.hsa_executable_symbol_get_info(found, SymbolInfo::variable_address, &address),
        "find a variable's address");
  check(hsa.hsa_executable_symbol_get_info(found, SymbolInfo::variable_size, &bytes),
        "find a variable's size");
  return {std::bit_cast<std::byte*>(address), bytes};
}

void LoadedKernel::check_launch(const Gpu& gpu, const LaunchShape& shape,
                                std::size_t argument_bytes) const {
  const std::string& name = metadata_.name;
  if (&gpu != &handles_.gpu) {
    fail(ErrorKind::argument, "kernel '{}' is loaded on {}, not on {}", name, handles_.gpu.name(),
         gpu.name());
  }
  if (shape.cluster != 1) {
    fail(ErrorKind::argument, "kernel '{}': AMD GPUs have no clusters of blocks", name);
  }
  const std::uint64_t threads = capped_product({shape.threads});
  if (threads == 0 || threads > metadata_.max_threads) {
    fail(ErrorKind::argument, "kernel '{}' takes 1 to {} threads a block, not {}", name,
         metadata_.max_threads, threads);
  }
  const std::uint64_t work_items = capped_product({shape.threads, shape.blocks});
  if (work_items == 0 || work_items > std::numeric_limits<std::uint32_t>::max()) {
    fail(ErrorKind::argument,
         "kernel '{}': a launch on an AMD GPU takes at least one and fewer than 2^32 work-items, "
         "not {} x {} x {} blocks of {} threads",
         name, shape.blocks[0], shape.blocks[1], shape.blocks[2], threads);
  }
  const std::uint64_t shared = std::uint64_t{metadata_.shared_bytes} + shape.dynamic_shared_bytes;
  if (shared > max_shared_bytes_) {
    fail(ErrorKind::argument, "kernel '{}' asks for {} bytes of shared memory, and {} has {}", name,
         shared, gpu.name(), max_shared_bytes_);
  }
  // A C struct of the parameters may end in padding.
  if (argument_bytes < explicit_bytes_ ||
      argument_bytes >= explicit_bytes_ + std::max(metadata_.kernarg_alignment, 8U)) {
    fail(ErrorKind::argument, "kernel '{}' takes {} bytes of arguments, not {}", name,
         explicit_bytes_, argument_bytes);
  }
}

DispatchPacket LoadedKernel::prepare(const LaunchShape& shape, std::span<const std::byte> arguments,
                                     std::byte* kernarg) const {
  DispatchPacket packet = {
      .setup = dimensions_of(shape),
      .private_segment_size = metadata_.scratch_bytes,
      .group_segment_size = metadata_.shared_bytes + shape.dynamic_shared_bytes,
      .kernel_object = kernel_object_,
      .kernarg_address = kernarg};
  for (int axis = 0; axis < 3; ++axis) {
    packet.workgroup_size[axis] = static_cast<std::uint16_t>(shape.threads[axis]);
    packet.grid_size[axis] = shape.blocks[axis] * shape.threads[axis];
  }

  std::copy_n(arguments.begin(), explicit_bytes_, kernarg);
  std::fill(kernarg + explicit_bytes_, kernarg + metadata_.kernarg_bytes, std::byte{0});
  for (const HiddenArgument& hidden : hidden_) {
    std::uint32_t value = 0;
    switch (hidden.value) {
      case HiddenValue::blocks:
        value = shape.blocks[hidden.axis];
        break;
      case HiddenValue::threads:
        value = shape.threads[hidden.axis];
        break;
      case HiddenValue::dimensions:
        value = packet.setup;
        break;
      case HiddenValue::dynamic_shared_bytes:
        value = shape.dynamic_shared_bytes;
        break;
    }
    std::memcpy(kernarg + hidden.offset, &value, hidden.bytes);
  }
  return packet;
}

}  // namespace kiln::runtime::hsa
