// A stand-in for the user's call, which the tuner is free to overwrite.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "jit/executable.hpp"
#include "jit/tuning/variant_request.hpp"

namespace kiln::detail {

/// Arguments and results that are laid out as a call's are, all in one buffer.
class ScratchCall {
 public:
  /// The arguments are random, but for those that say where to read or write and those of rank 0,
  /// which are copied. The results are poisoned, unless they take an argument's place.
  ScratchCall(const VariantRequest& request, const Arguments& arguments,
              std::span<const TensorType> result_types, Stream stream);

  /// The same contents in other memory.
  ScratchCall clone() const;

  /// Takes the contents of the call that it was cloned from.
  void restore(const ScratchCall& original) const;

  void launch(const Executable& executable) const;

  /// First poisons the stream's workspace, where an earlier call's temporaries could hide a fault.
  void launch_on_poison(const Executable& executable) const;

  const Stream& stream() const { return stream_; }
  const std::vector<Tensor>& results() const { return results_; }
  std::int64_t bytes() const { return memory_.size(); }

 private:
  std::byte* base() const { return static_cast<std::byte*>(memory_.data()); }

  Stream stream_;
  Tensor memory_;
  std::vector<Argument> arguments_;
  std::vector<Tensor> results_;
};

}  // namespace kiln::detail
