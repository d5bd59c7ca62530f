#include "kiln/tensor.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <random>

#include "base/dtype.hpp"
#include "runtime/access.hpp"
#include "tests/support/failures.hpp"

namespace kiln::test {
namespace {

using Bytes = std::vector<std::byte>;

Bytes random_bytes(std::size_t count, std::mt19937& random) {
  Bytes bytes(count);
  std::ranges::generate(bytes, [&] { return static_cast<std::byte>(random()); });
  return bytes;
}

struct View {
  Shape shape;
  Shape strides;
  std::int64_t offset = 0;
};

/// A view that fits in `elements` elements and starts at an even one.
View random_view(std::int64_t elements, std::mt19937& random) {
  constexpr std::array<std::int64_t, 8> kStrides = {0, 1, 1, -1, 3, -37, 5003, -20011};
  View view = {.offset = elements / 2};
  for (unsigned axes = random() % 5; axes > 0; --axes) {
    view.shape.push_back(random() % 16 == 0 ? 0 : 1 + static_cast<std::int64_t>(random() % 4));
    view.strides.push_back(kStrides[random() % kStrides.size()]);
  }
  return view;
}

/// The view's elements, moved one bit at a time.
Bytes expected_bytes(const Bytes& storage, const View& view, int bits) {
  std::int64_t count = 1;
  for (const std::int64_t size : view.shape) {
    count *= size;
  }
  Bytes dense((count * bits + 7) / 8);
  for (std::int64_t to = 0; to < count * bits; ++to) {
    std::int64_t rest = to / bits;
    std::int64_t element = view.offset;
    for (std::size_t axis = view.shape.size(); axis-- > 0; rest /= view.shape[axis]) {
      element += rest % view.shape[axis] * view.strides[axis];
    }
    const std::int64_t from = element * bits + to % bits;
    dense[to / 8] |= ((storage[from / 8] >> (from % 8)) & std::byte{1}) << (to % 8);
  }
  return dense;
}

TEST_CASE("any view reads back in row-major order, on every device") {
  constexpr std::int64_t kElements = 500'000;
  std::mt19937 random(1);
  for (const Device& device : devices()) {
    for (const DType dtype : {i4, u8, bf16, f32, i64}) {
      INFO(device.name(), " ", std::string(dtype_name(dtype)));
      const Bytes storage = random_bytes(storage_bytes(dtype, kElements), random);
      const Tensor whole = Tensor::from_bytes(storage, {kElements}, dtype, device);
      CHECK(whole.to(device).to_bytes() == storage);
      for (int trial = 0; trial < 100; ++trial) {
        const View view = random_view(kElements, random);
        const Bytes expected = expected_bytes(storage, view, dtype_bits(dtype));
        const Tensor tensor = whole.as_strided(view.shape, view.strides, view.offset);
        CHECK(tensor.to_bytes() == expected);
        const Tensor copy = tensor.to(trial % 2 == 0 ? device : Device("cpu"));
        CHECK(copy.is_dense());
        CHECK(copy.to_bytes() == expected);
      }
    }
  }
}

TEST_CASE("a sparse view of a huge buffer reads back") {
  constexpr std::int64_t kStride = std::int64_t{1} << 30;
  std::mt19937 random(2);
  const Bytes rows = random_bytes(12, random);
  for (const Device& device : devices()) {
    const Tensor whole = Tensor::empty({2 * kStride + 4}, u8, device);
    for (std::int64_t row = 0; row < 3; ++row) {
      runtime::Access::of(device).default_stream()->copy_to_device(
          static_cast<std::byte*>(whole.data()) + row * kStride, &rows[row * 4], 4);
    }
    CHECK(whole.as_strided({3, 4}, {kStride, 1}).to_bytes() == rows);
  }
}

TEST_CASE("a view keeps its memory alive, and may reach all of it but no more") {
  std::mt19937 random(3);
  const Bytes bytes = random_bytes(40, random);
  const Tensor last = Tensor::from_bytes(bytes, {10}, f32, Device("cpu")).as_strided({}, {}, 9);
  CHECK(last.as_strided({10}, {1}, -9).to_bytes() == bytes);
  CHECK(last.as_strided({0}, {1}, 1).size() == 0);
  check_fails(ErrorKind::shape, "outside the 40 bytes", [&] { last.as_strided({2}, {1}); });
  check_fails(ErrorKind::shape, "outside the 40 bytes", [&] { last.as_strided({11}, {-1}); });
  check_fails(ErrorKind::shape, "outside the 40 bytes", [&] { last.as_strided({}, {}, -10); });
}

TEST_CASE("borrowed memory is used in place") {
  std::array<std::int16_t, 6> values = {0, 1, 2, 3, 4, 5};
  const Tensor columns = Tensor::borrow(values.data(), {3, 2}, {1, 3}, i16, Device("cpu"));
  values[4] = 9;
  const std::array<std::int16_t, 6> expected = {0, 3, 1, 9, 2, 5};
  CHECK(columns.data() == values.data());
  CHECK_FALSE(columns.is_dense());
  CHECK(std::ranges::equal(columns.to_bytes(), std::as_bytes(std::span(expected))));
  CHECK(Tensor::borrow(nullptr, {3, 0}, f32, Device("cpu")).to_bytes().empty());
}

TEST_CASE("a bad description of a tensor is refused") {
  constexpr std::int64_t kHuge = std::numeric_limits<std::int64_t>::max();
  const Device cpu("cpu");
  alignas(8) std::array<std::byte, 16> memory = {};
  const auto borrow = [&](const Shape& shape, const Shape& strides) {
    return Tensor::borrow(memory.data(), shape, strides, f32, cpu);
  };
  check_fails(ErrorKind::shape, "at most 16 axes", [&] { Tensor::empty(Shape(17, 1), f32, cpu); });
  check_fails(ErrorKind::shape, "[2, -1] has a negative",
              [&] { Tensor::empty({2, -1}, f32, cpu); });
  check_fails(ErrorKind::shape, "overflows", [&] { Tensor::empty({kHuge, 2}, u8, cpu); });
  check_fails(ErrorKind::shape, "overflows", [&] { Tensor::empty({kHuge / 2}, f32, cpu); });
  check_fails(ErrorKind::shape, "overflows", [&] { borrow({3}, {kHuge}); });
  check_fails(ErrorKind::shape, "address space", [&] { borrow({2}, {-kHuge / 8}); });
  check_fails(ErrorKind::shape, "needs 2 strides", [&] { borrow({2, 2}, {1}); });
  check_fails(ErrorKind::argument, "null", [&] { Tensor::borrow(nullptr, {1}, f32, cpu); });
  check_fails(ErrorKind::argument, "multiple of 4",
              [&] { Tensor::borrow(&memory[2], {1}, f32, cpu); });
  check_fails(ErrorKind::argument, "takes 12 bytes, but 16",
              [&] { Tensor::from_bytes(memory, {3}, f32, cpu); });
  check_fails(ErrorKind::argument, "must be even",
              [&] { Tensor::from_bytes(memory, {31}, i4, cpu).as_strided({2}, {1}, 1); });
  CHECK_THROWS_AS(Tensor::empty({1}, static_cast<DType>(200), cpu), Error);
}

}  // namespace
}  // namespace kiln::test
