// Tensors in the form of NumPy's `str`.
#include <ostream>

#include "base/elements.hpp"
#include "kiln/tensor.hpp"
#include "runtime/download.hpp"
#include "runtime/io/element_text.hpp"

namespace kiln {
namespace runtime {
namespace {

constexpr std::int64_t kMostElementsShown = 1000;
constexpr std::int64_t kShownAtAnEnd = 3;
constexpr std::size_t kLineWidth = 75;

bool is_cut(const TensorData& tensor, std::size_t axis) {
  return tensor.size > kMostElementsShown && tensor.shape[axis] > 2 * kShownAtAnEnd;
}

/// Only these are fetched from the device.
std::vector<Scalar> shown_elements(const TensorData& tensor) {
  TensorData ends = {.device = tensor.device,
                     .address = tensor.address,
                     .dtype = tensor.dtype,
                     .layout = {.dense = false},
                     .size = 1};
  for (std::size_t axis = 0; axis < tensor.shape.size(); ++axis) {
    std::int64_t size = tensor.shape[axis];
    if (is_cut(tensor, axis)) {
      // An axis of its own chooses the end.
      ends.shape.push_back(2);
      ends.strides.push_back((size - kShownAtAnEnd) * tensor.strides[axis]);
      ends.size *= 2;
      size = kShownAtAnEnd;
    }
    ends.shape.push_back(size);
    ends.strides.push_back(tensor.strides[axis]);
    ends.size *= size;
  }
  const std::vector<std::byte> bytes = download(ends);
  std::vector<Scalar> values;
  for (std::int64_t index = 0; index < ends.size; ++index) {
    values.push_back(load_element(tensor.dtype, bytes.data(), index));
  }
  return values;
}

class BracketWriter {
 public:
  explicit BracketWriter(const TensorData& tensor)
      : tensor_(tensor), words_(aligned_texts(shown_elements(tensor))) {}

  std::string text() && {
    write_axis(0);
    return std::move(text_);
  }

 private:
  void write_axis(std::size_t axis) {
    const bool cut = is_cut(tensor_, axis);
    const std::int64_t items = cut ? 2 * kShownAtAnEnd + 1 : tensor_.shape[axis];
    const std::size_t inner_axes = tensor_.shape.size() - axis - 1;
    text_ += '[';
    for (std::int64_t item = 0; item < items; ++item) {
      const bool is_gap = cut && item == kShownAtAnEnd;
      if (inner_axes == 0) {
        write_word(is_gap ? "..." : words_[next_word_++], item == 0);
        continue;
      }
      if (item > 0) {
        break_line(inner_axes, axis + 1);
      }
      if (is_gap) {
        text_ += "...";
      } else {
        write_axis(axis + 1);
      }
    }
    text_ += ']';
  }

  void write_word(std::string_view word, bool is_first) {
    // Each line leaves room for all the closing brackets.
    const std::size_t rank = tensor_.shape.size();
    if (!is_first && text_.size() - line_start_ + 1 + word.size() + rank > kLineWidth) {
      text_.erase(text_.find_last_not_of(' ') + 1);
      break_line(1, rank);
    } else if (!is_first) {
      text_ += ' ';
    }
    text_ += word;
  }

  void break_line(std::size_t newlines, std::size_t indent) {
    text_.append(newlines, '\n');
    line_start_ = text_.size();
    text_.append(indent, ' ');
  }

  const TensorData& tensor_;
  std::vector<std::string> words_;
  std::size_t next_word_ = 0;
  std::string text_;
  std::size_t line_start_ = 0;
};

}  // namespace
}  // namespace runtime

std::string to_string(const Tensor& tensor) {
  const runtime::TensorData& data = runtime::Access::of(tensor);
  if (data.size == 0) {
    return "[]";
  }
  return data.shape.empty() ? runtime::scalar_text(runtime::shown_elements(data).front())
                            : runtime::BracketWriter(data).text();
}

std::ostream& operator<<(std::ostream& out, const Tensor& tensor) {
  return out << to_string(tensor);
}

}  // namespace kiln
