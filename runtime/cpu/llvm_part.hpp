// LLVM lives in a shared library of its own, which a GPU-only deployment leaves out. These
// functions load it on first use, and throw, saying what is missing, if they can't. All of them may
// be called from any thread.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "base/target.hpp"

namespace kiln::runtime {

/// Tells one build of LLVM from another.
const std::string& llvm_identity();

enum class LlvmOutput : std::uint8_t { object, assembly };

/// Runs `passes`, a pipeline as LLVM's `opt` spells it, on the IR text `source` and generates code.
std::string llvm_compile(std::string_view source, const std::string& passes, const Target& target,
                         LlvmOutput output);

/// A compiled kernel. It runs the blocks from `first` up to `end`.
using CpuEntry = void (*)(const std::byte* arguments, std::int32_t first, std::int32_t end);

/// An object file linked into this process, until it is destroyed.
class LoadedObject {
 public:
  LoadedObject(std::string_view object, const std::string& entry);

  CpuEntry entry() const { return entry_; }

 private:
  std::unique_ptr<void, void (*)(void*)> handle_;
  CpuEntry entry_ = nullptr;
};

}  // namespace kiln::runtime
