// The device under test, and arrays on it.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/target.hpp"
#include "kiln/tensor.hpp"
#include "tests/support/arrays.hpp"
#include "tests/support/environment.hpp"

namespace kiln::test {

/// The device that KILN_DEVICE names, or else the CPU. If that is a GPU and the machine has none,
/// the process says so and exits with status 77, which ctest takes for a skip. Kernels are cached
/// in a temporary folder, or from one run to the next in KILN_TEST_CACHE_DIR.
const Device& device_under_test();

/// For a test that counts on a compile: kernels go to a new folder until the end of the scope.
class EmptyCache {
  const Device& device_ = device_under_test();  // Opening it later would choose another folder.
  TemporaryFolder folder_;
  ScopedVariable variable_{"KILN_CACHE_DIR", folder_.path().c_str()};
};

/// Every CPU target whose code this host can run. Its own is the last.
std::vector<Target> runnable_cpu_targets();

Tensor upload(const HostArray& array, const Device& device = device_under_test());
HostArray download(const Tensor& tensor);

/// How an array's elements are laid out in memory.
enum class Arrangement : std::uint8_t {
  dense,
  misaligned,    ///< Dense, one element past an aligned address.
  padded_rows,   ///< As `x[..., 1:]` of an array whose rows are one longer.
  every_other,   ///< As `x[..., ::2]`.
  column_major,  ///< As `x.T`.
  reversed,      ///< Every stride is negative.
  repeated,      ///< The first axis has stride 0, so only its last row is kept.
};

inline constexpr int kArrangementCount = static_cast<int>(Arrangement::repeated) + 1;

std::string_view name_of(Arrangement arrangement);
Sizes strides_of(Sizes shape, Arrangement arrangement);
bool is_misaligned(Arrangement arrangement);

/// A tensor on the device under test, inside a larger buffer whose other bytes are poison.
class GuardedTensor {
 public:
  GuardedTensor(const HostArray& array, Arrangement arrangement);

  /// Dense, and poison throughout, so that an element that is never written shows.
  static GuardedTensor poisoned(DType dtype, const Sizes& shape,
                                Arrangement arrangement = Arrangement::dense);

  const Tensor& tensor() const { return tensor_; }

  /// The elements that it was made with.
  HostArray initial_values() const;

  /// Whether no byte of the buffer has changed.
  bool is_untouched() const;

  /// Whether no byte before, between or after the elements has changed.
  bool guards_are_intact() const;

 private:
  struct Image {
    HostArray buffer;
    Sizes shape;
    Sizes strides;
    std::int64_t offset = 0;
  };

  static Image lay_out(const HostArray& array, Arrangement arrangement);

  Image image_;
  Tensor buffer_;
  Tensor tensor_;
};

}  // namespace kiln::test
