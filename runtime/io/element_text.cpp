#include "runtime/io/element_text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>

#include "base/dtype.hpp"

namespace kiln::runtime {
namespace {

constexpr int kMostFractionDigits = 8;
constexpr double kLeastPositional = 1e-4;

/// A finite number, written out.
struct Digits {
  std::string whole;  ///< With the sign.
  std::string fraction;
  int exponent = 0;

  static Digits parse(std::string_view text) {
    Digits digits;
    if (const std::size_t mark = text.find('e'); mark != std::string_view::npos) {
      digits.exponent = std::stoi(std::string(text.substr(mark + 1)));
      text = text.substr(0, mark);
    }
    const std::size_t point = text.find('.');
    digits.whole = text.substr(0, point);
    digits.fraction = point == std::string_view::npos ? "" : text.substr(point + 1);
    return digits;
  }

  Digits trimmed() const {
    return {whole, fraction.substr(0, fraction.find_last_not_of('0') + 1), exponent};
  }
};

double rounded_to(DType dtype, double number) {
  return Scalar::from_double(dtype, number).to_double();
}

/// The double nearest to the shortest decimal that reads back as `value`.
double shortest_decimal(Scalar value) {
  const double exact = value.to_double();
  for (int digits = 0; value.dtype != f64; ++digits) {
    const std::string text = fmt::format("{:.{}e}", exact, digits);
    double read = 0;
    std::from_chars(text.data(), text.data() + text.size(), read);
    if (rounded_to(value.dtype, read) == exact) {
      return read;
    }
  }
  return exact;
}

Digits shortest_digits(Scalar value, std::chars_format notation) {
  std::array<char, 64> text = {};
  const char* end =
      std::to_chars(text.data(), text.data() + text.size(), shortest_decimal(value), notation).ptr;
  return Digits::parse({text.data(), end});
}

Digits rounded_digits(Scalar value, std::chars_format notation, std::size_t count) {
  return Digits::parse(notation == std::chars_format::fixed
                           ? fmt::format("{:.{}f}", value.to_double(), count)
                           : fmt::format("{:.{}e}", value.to_double(), count));
}

/// From here on, whole numbers would show digits that the dtype does not hold.
double least_scientific(DType dtype, double for_f64) {
  constexpr double kForF32 = 1e6;
  constexpr double kForSmallFloats = 1e3;
  if (dtype == f64) {
    return for_f64;
  }
  return dtype == f32 ? kForF32 : kForSmallFloats;
}

std::chars_format notation_for(std::span<const Scalar> values) {
  constexpr double kWidestRatio = 1000;
  constexpr double kLeastScientificF64 = 1e8;
  double least = std::numeric_limits<double>::infinity();
  double most = 0;
  for (const Scalar& value : values) {
    if (const double size = std::abs(value.to_double()); std::isfinite(size) && size > 0) {
      least = std::min(least, size);
      most = std::max(most, size);
    }
  }
  const DType dtype = values.front().dtype;
  // fp8 can't hold the bounds themselves.
  const DType compared = dtype_bytes(dtype) == 1 ? f32 : dtype;
  const bool scientific = most >= least_scientific(dtype, kLeastScientificF64) ||
                          least < rounded_to(compared, kLeastPositional) ||
                          rounded_to(compared, most / least) > kWidestRatio;
  return scientific ? std::chars_format::scientific : std::chars_format::fixed;
}

std::string exponent_text(int exponent, std::size_t width) {
  return fmt::format("e{}{:0{}}", exponent < 0 ? '-' : '+', std::abs(exponent), width);
}

/// Of one width after the point. What is not finite has no point, and is left as it is.
std::vector<std::string> float_texts(std::span<const Scalar> values) {
  const std::chars_format notation = notation_for(values);
  std::vector<Digits> all(values.size());
  std::size_t fraction_width = 0;
  std::size_t exponent_width = 2;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (std::isfinite(values[i].to_double())) {
      all[i] = shortest_digits(values[i], notation);
      if (all[i].fraction.size() > kMostFractionDigits) {
        all[i] = rounded_digits(values[i], notation, kMostFractionDigits).trimmed();
      }
      fraction_width = std::max(fraction_width, all[i].fraction.size());
      exponent_width = std::max(exponent_width, std::to_string(std::abs(all[i].exponent)).size());
    }
  }
  std::vector<std::string> texts;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (!std::isfinite(values[i].to_double())) {
      texts.push_back(scalar_text(values[i]));
    } else if (notation == std::chars_format::fixed) {
      texts.push_back(fmt::format("{}.{:<{}}", all[i].whole, all[i].fraction, fraction_width));
    } else {
      const Digits full = all[i].fraction.size() == fraction_width
                              ? all[i]
                              : rounded_digits(values[i], notation, fraction_width);
      texts.push_back(fmt::format("{}.{}{}", full.whole, full.fraction,
                                  exponent_text(full.exponent, exponent_width)));
    }
  }
  return texts;
}

}  // namespace

std::string scalar_text(Scalar value) {
  if (value.dtype == boolean) {
    return value.bits != 0 ? "True" : "False";
  }
  if (is_integer(value.dtype)) {
    return value.dtype == u64 ? fmt::to_string(value.bits) : fmt::to_string(value.to_integer());
  }
  const double number = value.to_double();
  if (!std::isfinite(number)) {
    return std::isnan(number) ? "nan" : fmt::to_string(number);
  }
  constexpr double kLeastScientificF64 = 1e16;
  const double size = std::abs(number);
  if (size == 0 ||
      (size >= kLeastPositional && size < least_scientific(value.dtype, kLeastScientificF64))) {
    const Digits digits = shortest_digits(value, std::chars_format::fixed);
    return fmt::format("{}.{:0<1}", digits.whole, digits.fraction);
  }
  const Digits digits = shortest_digits(value, std::chars_format::scientific);
  return digits.whole + (digits.fraction.empty() ? "" : ".") + digits.fraction +
         exponent_text(digits.exponent, 2);
}

std::vector<std::string> aligned_texts(std::span<const Scalar> values) {
  std::vector<std::string> texts;
  if (values.empty()) {
    return texts;
  }
  const DType dtype = values.front().dtype;
  if (is_float(dtype)) {
    texts = float_texts(values);
  } else {
    std::ranges::transform(values, std::back_inserter(texts), scalar_text);
  }
  std::size_t width = dtype == boolean ? std::string_view("False").size() : 0;
  for (const std::string& text : texts) {
    width = std::max(width, text.size());
  }
  for (std::string& text : texts) {
    text.insert(0, width - text.size(), ' ');
  }
  return texts;
}

}  // namespace kiln::runtime
