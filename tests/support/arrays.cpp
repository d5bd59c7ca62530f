#include "tests/support/arrays.hpp"

#include <cmath>
#include <limits>

#include "base/dtype.hpp"
#include "base/error.hpp"

namespace kiln::test {
namespace {

HostArray generate(DType dtype, const Sizes& shape, auto next) {
  HostArray array = HostArray::zeros(dtype, shape);
  const std::int64_t size = array.size();
  for (std::int64_t offset = 0; offset < size; ++offset) {
    array.set(offset, next());
  }
  return array;
}

}  // namespace

HostArray array_of(DType dtype, const std::vector<double>& values) {
  return array_of(dtype, {std::ssize(values)}, values);
}

HostArray array_of(DType dtype, const Sizes& shape, const std::vector<double>& values) {
  ensure(HostArray{dtype, shape}.size() == std::ssize(values), "the values do not fill the shape");
  auto value = values.begin();
  return generate(dtype, shape, [&] { return Scalar::from_double(dtype, *value++); });
}

HostArray filled(DType dtype, const Sizes& shape, double value) {
  return generate(dtype, shape, [scalar = Scalar::from_double(dtype, value)] { return scalar; });
}

HostArray scalar_of(DType dtype, double value) {
  return filled(dtype, {}, value);
}

std::vector<Scalar> special_values(DType dtype) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  std::vector<Scalar> values;
  const auto add_both_signs = [&](double magnitude) {
    values.push_back(Scalar::from_double(dtype, magnitude));
    values.push_back(Scalar::from_double(dtype, -magnitude));
  };
  for (const double magnitude : {0.0, 1.0, 2.0, 3.0, 7.0, kInfinity}) {
    add_both_signs(magnitude);
  }
  if (is_float(dtype)) {
    const Scalar largest{dtype, Scalar::from_double(dtype, kInfinity).bits - 1};
    const Scalar smallest{dtype, 1};
    for (const double magnitude : {largest.to_double(), smallest.to_double(), 0.5, 1.5, 2.5, 0.1,
                                   88.5, 104.0, 255.5, 65520.0, 0x1p31, 0x1p63, std::nan("")}) {
      add_both_signs(magnitude);
    }
  } else {
    add_both_signs(dtype_bits(dtype));
    add_both_signs(dtype_bits(dtype) - 1);
    // Each lies just past a tie of f32, and so tells rounding once from rounding twice.
    values.push_back(Scalar::from_integer(dtype, (1 << 25) + 3));
    values.push_back(Scalar::from_integer(dtype, (1LL << 60) + (1LL << 36) + 1));
  }
  return values;
}

std::int64_t Random::between(std::int64_t least, std::int64_t most) {
  return least +
         static_cast<std::int64_t>(engine_() % static_cast<std::uint64_t>(most - least + 1));
}

Scalar Random::ordinary(DType dtype) {
  if (!is_float(dtype)) {
    return Scalar::from_integer(dtype, dtype == boolean
                                           ? between(0, 1)
                                           : between(is_signed_integer(dtype) ? -100 : 0, 100));
  }
  const auto unit = [&] { return std::ldexp(static_cast<double>(engine_() >> 11), -53); };
  const double first = unit();
  return Scalar::from_double(dtype, 2.5 * (first - unit()));
}

Scalar Random::any_bits(DType dtype) {
  return {dtype, engine_() >> (64 - (dtype == boolean ? 1 : dtype_bits(dtype)))};
}

HostArray Random::array(DType dtype, const Sizes& shape, Values values) {
  const bool has_sign = is_float(dtype) || is_signed_integer(dtype);
  if (values == Values::whole) {
    return integers(dtype, shape, has_sign ? -4 : 0, dtype == boolean ? 1 : 4);
  }
  if (values == Values::signs) {
    return generate(dtype, shape, [&] { return Scalar::from_integer(dtype, one_in(2) ? 1 : -1); });
  }
  const std::vector<Scalar> special = special_values(dtype);
  return generate(dtype, shape, [&] {
    if (values == Values::ordinary || one_in(3)) {
      return ordinary(dtype);
    }
    return one_in(2) ? pick(special) : any_bits(dtype);
  });
}

HostArray Random::integers(DType dtype, const Sizes& shape, std::int64_t least, std::int64_t most) {
  return generate(dtype, shape, [&] { return Scalar::from_integer(dtype, between(least, most)); });
}

}  // namespace kiln::test
