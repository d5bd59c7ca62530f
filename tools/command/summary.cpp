#include "tools/command/summary.hpp"

#include <fmt/format.h>

#include <cmath>
#include <optional>

#include "base/elements.hpp"
#include "runtime/io/element_text.hpp"

namespace kiln::command {
namespace {

constexpr std::int64_t kMostShownWhole = 24;
constexpr std::int64_t kShownAtEachEnd = 3;

/// Floats get the fewest digits that read back as the same f32 or f64.
std::string text_of(Scalar value) {
  const double number = value.to_double();
  if (!is_float(value.dtype) || !std::isfinite(number)) {
    return runtime::scalar_text(value);
  }
  return value.dtype == f64 ? fmt::to_string(number) : fmt::to_string(static_cast<float>(number));
}

class Elements {
 public:
  explicit Elements(const Tensor& tensor)
      : dtype_(tensor.dtype()), size_(tensor.size()), bytes_(tensor.to_bytes()) {}

  std::string list(std::int64_t begin, std::int64_t end) const {
    std::vector<std::string> texts;
    for (std::int64_t i = begin; i < end; ++i) {
      texts.push_back(text_of(at(i)));
    }
    return fmt::format("{}", fmt::join(texts, ", "));
  }

  /// NaN is counted, and left out of the rest.
  std::string statistics() const {
    std::optional<Scalar> least;
    std::optional<Scalar> greatest;
    double sum = 0;
    std::int64_t nans = 0;
    for (std::int64_t i = 0; i < size_; ++i) {
      const Scalar value = at(i);
      if (std::isnan(value.to_double())) {
        ++nans;
        continue;
      }
      least = !least || less(value, *least) ? value : *least;
      greatest = !greatest || less(*greatest, value) ? value : *greatest;
      sum += value.to_double();
    }
    if (!least || !greatest) {
      return "all nan";
    }
    return fmt::format("min {}, max {}, mean {:.6g}{}", text_of(*least), text_of(*greatest),
                       sum / static_cast<double>(size_ - nans),
                       nans > 0 ? fmt::format(", {} nan", nans) : "");
  }

 private:
  Scalar at(std::int64_t index) const { return load_element(dtype_, bytes_.data(), index); }

  bool less(Scalar a, Scalar b) const {
    if (is_float(dtype_)) {
      return a.to_double() < b.to_double();
    }
    return is_signed_integer(dtype_) ? a.to_integer() < b.to_integer() : a.bits < b.bits;
  }

  DType dtype_;
  std::int64_t size_;
  std::vector<std::byte> bytes_;
};

}  // namespace

std::string summarise(const Tensor& tensor) {
  const Elements elements(tensor);
  const std::int64_t size = tensor.size();
  if (tensor.rank() == 0) {
    return elements.list(0, 1);
  }
  if (size <= kMostShownWhole) {
    return fmt::format("[{}]", elements.list(0, size));
  }
  return fmt::format("[{}, ..., {}]\n  {}", elements.list(0, kShownAtEachEnd),
                     elements.list(size - kShownAtEachEnd, size), elements.statistics());
}

}  // namespace kiln::command
