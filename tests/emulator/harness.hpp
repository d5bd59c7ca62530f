// Runs one kernel's source on the emulator, below the JIT and its cache.
#pragma once

#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/arithmetic.hpp"
#include "jit/compilers/compiler.hpp"
#include "runtime/registry.hpp"

namespace kiln::test {

/// A buffer of the emulator's, whose memory is the host's. It starts poisoned.
template <class T>
class EmulatedArray {
 public:
  EmulatedArray(runtime::Device& device, std::size_t size)
      : buffer_(device.allocate(size * sizeof(T), device.default_stream())), size_(size) {}

  T* data() const { return static_cast<T*>(buffer_->address()); }
  T* begin() const { return data(); }
  T* end() const { return data() + size_; }
  T& operator[](std::size_t index) const { return data()[index]; }
  std::vector<T> values() const { return {begin(), end()}; }

 private:
  std::shared_ptr<runtime::Buffer> buffer_;
  std::size_t size_;
};

class EmulatedKernel {
 public:
  EmulatedKernel(runtime::Device& device, const std::string& source, const std::string& entry)
      : stream_(device.default_stream()),
        kernel_(device.load(detail::emulator_compiler().compile({device.target(), source, entry}),
                            entry)) {}

  template <class... Arguments>
  void launch(const runtime::LaunchShape& shape, Arguments... arguments) const {
    std::vector<std::byte> block;
    (append(block, arguments), ...);
    stream_->launch(*kernel_, shape, block);
    stream_->synchronize();
  }

 private:
  template <class T>
  static void append(std::vector<std::byte>& block, const T& value) {
    const std::span bytes = std::as_bytes(std::span(&value, 1));
    block.resize(round_up(std::ssize(block), alignof(T)));
    block.insert(block.end(), bytes.begin(), bytes.end());
  }

  std::shared_ptr<runtime::Stream> stream_;
  std::shared_ptr<runtime::Kernel> kernel_;
};

inline runtime::LaunchShape grid(std::uint32_t blocks, std::uint32_t threads) {
  return {.blocks = {blocks, 1, 1}, .threads = {threads, 1, 1}};
}

}  // namespace kiln::test
