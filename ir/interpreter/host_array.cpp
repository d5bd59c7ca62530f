#include "ir/interpreter/host_array.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/arithmetic.hpp"
#include "base/dtype.hpp"
#include "base/small_float.hpp"

namespace kiln::ir {
namespace {

static_assert(std::endian::native == std::endian::little);

/// Calls `visit(widen, narrow)` with functions from and to the type that a float is stored as.
template <class Visit>
void with_float_storage(DType dtype, Visit visit) {
  const auto native = [&]<class Stored>(Stored) {
    visit([](Stored value) { return value; },
          [](auto value) { return static_cast<Stored>(value); });
  };
  const auto small = [&]<class Stored>(Stored) {
    const SmallFloat format(dtype);
    visit(
        [=](Stored bits) { return format.widen(bits); },
        [=](auto value) { return static_cast<Stored>(format.narrow(static_cast<float>(value))); });
  };
  switch (dtype_bytes(dtype)) {
    case 1:
      return small(std::uint8_t{});
    case 2:
      return small(std::uint16_t{});
    case 4:
      return native(float{});
    default:
      return native(double{});
  }
}

}  // namespace

HostArray HostArray::zeros(DType dtype, Sizes shape) {
  HostArray array{dtype, std::move(shape), {}};
  array.bytes.resize(storage_bytes(dtype, array.size()));
  return array;
}

HostArray HostArray::of(Scalar value) {
  HostArray array = zeros(value.dtype, {});
  array.set(0, value);
  return array;
}

std::int64_t HostArray::size() const {
  std::int64_t count = 1;
  for (const std::int64_t extent : shape) {
    count = checked_multiply(count, extent);
  }
  return count;
}

Scalar HostArray::get(std::int64_t offset) const {
  if (dtype == i4) {
    return {dtype, (std::to_integer<std::uint64_t>(bytes[offset / 2]) >> (offset % 2 * 4)) & 0xf};
  }
  Scalar value{dtype};
  const int width = dtype_bytes(dtype);
  std::memcpy(&value.bits, &bytes[offset * width], width);
  return value;
}

void HostArray::set(std::int64_t offset, Scalar value) {
  const std::uint64_t bits = value.cast(dtype).bits;
  if (dtype == i4) {
    const std::int64_t shift = offset % 2 * 4;
    std::byte& pair = bytes[offset / 2];
    pair = (pair & ~(std::byte{0xf} << shift)) | static_cast<std::byte>(bits << shift);
    return;
  }
  const int width = dtype_bytes(dtype);
  std::memcpy(&bytes[offset * width], &bits, width);
}

template <class Number>
void HostArray::load(std::int64_t first, std::span<Number> numbers) const {
  if (shape.empty() && (first > 0 || numbers.size() > 1)) {
    Number only{};
    load(0, std::span(&only, 1));
    std::ranges::fill(numbers, only);
  } else if constexpr (std::is_integral_v<Number>) {
    for (Number& number : numbers) {
      number = static_cast<Number>(get(first++).to_integer());
    }
  } else {
    with_float_storage(dtype, [&](auto widen, auto narrow) {
      decltype(narrow(0.0)) stored{};
      const std::byte* source = bytes.data() + first * sizeof stored;
      for (Number& number : numbers) {
        std::memcpy(&stored, source, sizeof stored);
        number = static_cast<Number>(widen(stored));
        source += sizeof stored;
      }
    });
  }
}

template <class Number>
void HostArray::store(std::int64_t first, std::span<const Number> numbers) {
  if constexpr (std::is_integral_v<Number>) {
    for (const Number number : numbers) {
      set(first++, Scalar::from_integer(dtype, static_cast<std::int64_t>(number)));
    }
  } else {
    with_float_storage(dtype, [&](auto /*widen*/, auto narrow) {
      std::byte* target = bytes.data() + first * sizeof narrow(0.0);
      for (const Number number : numbers) {
        const auto stored = narrow(number);
        std::memcpy(target, &stored, sizeof stored);
        target += sizeof stored;
      }
    });
  }
}

template void HostArray::load(std::int64_t, std::span<float>) const;
template void HostArray::load(std::int64_t, std::span<double>) const;
template void HostArray::load(std::int64_t, std::span<std::int64_t>) const;
template void HostArray::load(std::int64_t, std::span<std::uint64_t>) const;
template void HostArray::store(std::int64_t, std::span<const float>);
template void HostArray::store(std::int64_t, std::span<const double>);
template void HostArray::store(std::int64_t, std::span<const std::int64_t>);
template void HostArray::store(std::int64_t, std::span<const std::uint64_t>);

Sizes dense_strides(const Sizes& shape) {
  Sizes strides(shape.size(), 1);
  for (std::size_t axis = shape.size(); axis > 1; --axis) {
    strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
  }
  return strides;
}

}  // namespace kiln::ir
