#include "tests/support/device.hpp"

#include <algorithm>
#include <array>

#include "base/dtype.hpp"
#include "base/environment.hpp"
#include "ir/interpreter/primitives.hpp"
#include "kiln/error.hpp"
#include "tests/support/environment.hpp"

namespace kiln::test {
namespace {

// Huge in every dtype, so that it spoils a sum or a maximum, and not NaN, which may be expected.
constexpr std::byte kPoison{0x7b};
constexpr std::int64_t kGuardElements = 256;
constexpr int kSkipStatus = 77;

Device open_device() {
  if (const std::optional<std::string> kept = environment("KILN_TEST_CACHE_DIR")) {
    setenv("KILN_CACHE_DIR", kept->c_str(), 1);
  } else {
    use_temporary_cache();
  }
  const std::string name = environment("KILN_DEVICE").value_or("cpu");
  try {
    return Device(name);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::unavailable ||
        !(name.starts_with("cuda:") || name.starts_with("hip:"))) {
      throw;
    }
    skip(std::string("this needs a GPU: ") + error.what());
    std::exit(kSkipStatus);
  }
}

HostArray poison(DType dtype, const Sizes& shape) {
  HostArray array = HostArray::zeros(dtype, shape);
  std::ranges::fill(array.bytes, kPoison);
  return array;
}

}  // namespace

const Device& device_under_test() {
  static const Device device = open_device();
  return device;
}

std::vector<Target> runnable_cpu_targets() {
  const Target host = parse_target("cpu");
  std::vector<Target> targets;
  for (const std::string model : {"x86-64", "x86-64-v2", "x86-64-v3"}) {
    if (host.cpu_model.starts_with("x86-64") && model < host.cpu_model) {
      targets.push_back(parse_target("cpu:" + model));
    }
  }
  targets.push_back(host);
  return targets;
}

Tensor upload(const HostArray& array, const Device& device) {
  return Tensor::from_bytes(array.bytes, array.shape, array.dtype, device);
}

HostArray download(const Tensor& tensor) {
  return {tensor.dtype(), tensor.shape(), tensor.to_bytes()};
}

std::string_view name_of(Arrangement arrangement) {
  constexpr std::array<std::string_view, kArrangementCount> kNames = {
      "dense", "misaligned", "padded_rows", "every_other", "column_major", "reversed", "repeated"};
  return kNames.at(static_cast<std::size_t>(arrangement));
}

Sizes strides_of(Sizes shape, Arrangement arrangement) {
  if (shape.empty()) {
    return {};
  }
  if (arrangement == Arrangement::padded_rows) {
    ++shape.back();
  } else if (arrangement == Arrangement::column_major) {
    std::ranges::reverse(shape);
  }
  Sizes strides = ir::dense_strides(shape);
  if (arrangement == Arrangement::column_major) {
    std::ranges::reverse(strides);
  } else if (arrangement == Arrangement::repeated) {
    strides.front() = 0;
  } else if (arrangement == Arrangement::every_other || arrangement == Arrangement::reversed) {
    for (std::int64_t& stride : strides) {
      stride *= arrangement == Arrangement::reversed ? -1 : 2;
    }
  }
  return strides;
}

bool is_misaligned(Arrangement arrangement) {
  return arrangement == Arrangement::misaligned || arrangement == Arrangement::padded_rows;
}

GuardedTensor::Image GuardedTensor::lay_out(const HostArray& array, Arrangement arrangement) {
  const Sizes strides = strides_of(array.shape, arrangement);
  std::int64_t before = kGuardElements + (is_misaligned(arrangement) ? 1 : 0);
  std::int64_t after = kGuardElements + 1;
  for (int axis = 0; axis < array.rank(); ++axis) {
    (strides[axis] < 0 ? before : after) +=
        std::abs(strides[axis]) * std::max<std::int64_t>(array.shape[axis] - 1, 0);
  }
  if (array.dtype == i4) {  // The view starts on a byte, and the buffer ends on one.
    before += before % 2;
    after += after % 2;
  }
  HostArray buffer = poison(array.dtype, {before + after});
  ir::write_strided(buffer, array, strides, before);
  return {std::move(buffer), array.shape, strides, before};
}

GuardedTensor::GuardedTensor(const HostArray& array, Arrangement arrangement)
    : image_(lay_out(array, arrangement)),
      buffer_(upload(image_.buffer)),
      tensor_(buffer_.as_strided(image_.shape, image_.strides, image_.offset)) {}

GuardedTensor GuardedTensor::poisoned(DType dtype, const Sizes& shape, Arrangement arrangement) {
  return {poison(dtype, shape), arrangement};
}

HostArray GuardedTensor::initial_values() const {
  return ir::copy_strided(image_.buffer, image_.shape, image_.strides, image_.offset);
}

bool GuardedTensor::is_untouched() const {
  return buffer_.to_bytes() == image_.buffer.bytes;
}

bool GuardedTensor::guards_are_intact() const {
  HostArray buffer = download(buffer_);
  std::vector<std::byte>& bytes = buffer.bytes;
  if (tensor_.is_dense()) {
    const auto first = bytes.begin() + storage_bytes(tensor_.dtype(), image_.offset);
    bytes.erase(first, first + storage_bytes(tensor_.dtype(), tensor_.size()));
  } else {
    ir::write_strided(buffer, poison(buffer.dtype, image_.shape), image_.strides, image_.offset);
  }
  return std::ranges::count(bytes, kPoison) == std::ssize(bytes);
}

}  // namespace kiln::test
