// An application in C++: a residual add and RMS norm, held against plain loops.
#include <cmath>
#include <cstdio>
#include <kiln/kiln.hpp>
#include <vector>

namespace {

constexpr int kRows = 5;
constexpr int kWidth = 96;
constexpr int kSize = kRows * kWidth;

kiln::Tensor borrow(std::vector<float>& values, const kiln::Shape& shape) {
  return kiln::Tensor::borrow(values.data(), shape, kiln::f32, kiln::Device("cpu"));
}

}  // namespace

int main() {
  std::vector<float> x(kSize);
  std::vector<float> res(kSize);
  std::vector<float> w(kWidth);
  for (int i = 0; i < kSize; ++i) {
    x[i] = std::sin(i);
    res[i] = std::cos(3 * i);
    w[i % kWidth] = 1 + static_cast<float>(i % kWidth) / kWidth;
  }

  const auto add_rms_norm =
      kiln::jit([](kiln::Expr x, kiln::Expr res, kiln::Expr w) { return rms_norm(x + res, w); });
  const std::vector<std::byte> bytes =
      add_rms_norm(borrow(x, {kRows, kWidth}), borrow(res, {kRows, kWidth}), borrow(w, {kWidth}))
          .to_bytes();
  const auto* y = reinterpret_cast<const float*>(bytes.data());

  int right = 0;
  for (int first = 0; first < kSize; first += kWidth) {
    double squares = 0;
    for (int i = first; i < first + kWidth; ++i) {
      squares += std::pow(x[i] + res[i], 2);
    }
    for (int i = first; i < first + kWidth; ++i) {
      const double expected = (x[i] + res[i]) / std::sqrt(squares / kWidth + 1e-6) * w[i - first];
      right += std::abs(y[i] - expected) < 1e-5 ? 1 : 0;
    }
  }

  // Its exception must keep its type on the way out of the library.
  try {
    const kiln::Device absent("nowhere");
  } catch (const kiln::Error&) {
    std::printf("%d of %d are right\n", right, kSize);
    return right == kSize ? 0 : 1;
  }
  return 1;
}
