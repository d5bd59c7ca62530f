#include "base/scalar.hpp"

#include <doctest/doctest.h>

#include <cmath>
#include <limits>

namespace kiln {
namespace {

double through(DType dtype, double value) {
  return Scalar::from_double(dtype, value).to_double();
}

TEST_CASE("every small float survives widening, and each midpoint rounds to even") {
  for (const DType dtype : {f16, bf16, f8e4m3, f8e5m2}) {
    const std::uint64_t sign = std::uint64_t{1} << (dtype_bits(dtype) - 1);
    const auto rounded = [&](float value) { return Scalar::from_double(dtype, value).bits; };
    int wrong = 0;
    for (std::uint64_t bits = 0; std::isfinite(Scalar{dtype, bits + 1}.to_double()); ++bits) {
      const double value = Scalar{dtype, bits}.to_double();
      const auto middle = static_cast<float>((value + Scalar{dtype, bits + 1}.to_double()) / 2);
      const bool right = rounded(static_cast<float>(value)) == bits &&
                         rounded(static_cast<float>(-value)) == (bits | sign) &&
                         rounded(middle) == bits + bits % 2 &&
                         rounded(std::nextafter(middle, 0.0F)) == bits &&
                         rounded(std::nextafter(middle, INFINITY)) == bits + 1;
      wrong += right ? 0 : 1;
    }
    CHECK_MESSAGE(wrong == 0, dtype_name(dtype));
  }
}

TEST_CASE("the ends of each small float") {
  CHECK(through(f16, 65519) == 65504);
  CHECK(through(f16, 65520) == INFINITY);
  CHECK(Scalar{f16, 1}.to_double() == 0x1p-24);
  CHECK(Scalar{bf16, 1}.to_double() == 0x1p-133);
  CHECK(through(f8e5m2, -1e6) == -INFINITY);
  CHECK(through(f8e4m3, 464) == 448);
  CHECK(std::isnan(through(f8e4m3, 465)));
  CHECK(std::isnan(through(f8e4m3, INFINITY)));
  CHECK(Scalar{f8e4m3, 1}.to_double() == 0x1p-9);
}

TEST_CASE("a small float is reached by way of f32") {
  CHECK(through(bf16, 1 + 0x1p-8 + 0x1p-40) == 1);
}

TEST_CASE("a float becomes an integer by truncating and saturating") {
  CHECK(through(i8, -1.9) == -1);
  CHECK(through(i8, -1000) == -128);
  CHECK(through(i8, 1000) == 127);
  CHECK(through(u8, -3) == 0);
  CHECK(through(i4, -9) == -8);
  CHECK(through(i32, NAN) == 0);
  CHECK(Scalar::from_double(i64, 0x1p63).to_integer() == std::numeric_limits<std::int64_t>::max());
  CHECK(Scalar::from_double(i64, -INFINITY).to_integer() ==
        std::numeric_limits<std::int64_t>::min());
  CHECK(Scalar::from_double(u64, 0x1p63).bits == std::uint64_t{1} << 63);
  CHECK(Scalar::from_double(u64, 0x1p64).bits == ~std::uint64_t{0});
}

TEST_CASE("integers wrap, and anything but zero is true") {
  CHECK(Scalar::from_integer(i8, 200).to_integer() == -56);
  CHECK(Scalar::from_integer(i8, -1).cast(u16).bits == 0xffff);
  CHECK(Scalar::from_integer(i4, 9).to_integer() == -7);
  CHECK(Scalar::from_integer(u64, -1).cast(f32).to_double() == 0x1p64);
  CHECK(Scalar::from_integer(i32, 256).cast(boolean).bits == 1);
  CHECK(through(boolean, NAN) == 1);
  CHECK(through(boolean, -0.0) == 0);
}

}  // namespace
}  // namespace kiln
