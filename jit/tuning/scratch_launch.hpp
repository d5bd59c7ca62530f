// A stand-in for the arguments of a custom kernel, which the tuner is free to overwrite.
#pragma once

#include <span>
#include <vector>

#include "kiln/kernel.hpp"

namespace kiln::detail {

/// The tensors are copies with the same strides and alignment. Those that overlap still do.
class ScratchLaunch {
 public:
  /// Throws for an argument whose memory can't be copied: an address, or a container.
  ScratchLaunch(std::span<const KernelArgument> arguments, Stream stream);

  ScratchLaunch clone() const { return {arguments_, stream_}; }

  /// Takes the contents of one that it is a clone of.
  void restore(const ScratchLaunch& original) const;

  /// Overwrites the memory of a tensor: floats with huge values, and anything else with zeros,
  /// which are harmless as indices.
  void spoil(std::size_t argument) const;

  const std::vector<KernelArgument>& arguments() const { return arguments_; }
  std::int64_t bytes() const { return memory_.size(); }

 private:
  Stream stream_;
  std::vector<KernelArgument> arguments_;
  Tensor memory_;
};

}  // namespace kiln::detail
