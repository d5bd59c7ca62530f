#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "runtime/device.hpp"
#include "runtime/hsa/code_object.hpp"
#include "runtime/hsa/gpu.hpp"

namespace kiln::runtime::hsa {

/// The largest argument block, hidden arguments included.
inline constexpr std::size_t kMaxKernargBytes = std::size_t{64} * 1024;

/// Every argument block starts at a multiple of this, which is a cache line.
inline constexpr std::size_t kKernargAlignment = 64;

/// A kernel loaded on a GPU. Destroying it unloads the code at once.
class LoadedKernel final : public Kernel {
 public:
  LoadedKernel(Gpu& gpu, const Target& target, std::string code, const std::string& entry);

  std::size_t kernarg_bytes() const { return metadata_.kernarg_bytes; }

  KernelLimits limits(std::uint32_t dynamic_shared_bytes) const override;
  std::span<std::byte> variable(const std::string& symbol) const override;

  /// Throws unless `gpu` can run this launch.
  void check_launch(const Gpu& gpu, const LaunchShape& shape, std::size_t argument_bytes) const;

  /// Fills the argument block at `kernarg`, and returns the packet but for its header.
  DispatchPacket prepare(const LaunchShape& shape, std::span<const std::byte> arguments,
                         std::byte* kernarg) const;

 private:
  enum class HiddenValue : std::uint8_t { blocks, threads, dimensions, dynamic_shared_bytes };

  struct HiddenArgument {
    HiddenValue value;
    int axis;
    std::uint32_t offset;
    std::uint32_t bytes;
  };

  /// Owns the runtime's handles, so that a load that fails half-way frees them.
  struct Handles {
    explicit Handles(Gpu& owner) : gpu(owner) {}
    Handles(const Handles&) = delete;
    Handles& operator=(const Handles&) = delete;
    ~Handles();

    Gpu& gpu;
    Reader reader;
    Executable executable;
  };

  void add_hidden_argument(const KernelMetadata::Argument& argument);
  void load_code();

  std::string code_;  ///< The runtime reads it in place for as long as it is loaded.
  KernelMetadata metadata_;
  std::uint32_t max_shared_bytes_;
  std::uint32_t compute_units_;
  std::size_t explicit_bytes_ = 0;
  std::vector<HiddenArgument> hidden_;  ///< Those that are not always zero.
  Handles handles_;
  std::uint64_t kernel_object_ = 0;
};

}  // namespace kiln::runtime::hsa
