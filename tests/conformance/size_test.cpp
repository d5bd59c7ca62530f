// Tensors that fill a GPU, which get schedules of their own, and offsets past 32 bits.
#include <doctest/doctest.h>
#include <fmt/core.h>

#include "ir/interpreter/primitives.hpp"
#include "tests/support/environment.hpp"
#include "tests/support/program.hpp"

namespace kiln::test {
namespace {

/// Whether the device is a GPU. Anything else would take minutes over the tests that ask.
bool is_gpu_or_skip() {
  const std::string& name = device_under_test().name();
  const bool is_gpu = name.starts_with("cuda:") || name.starts_with("hip:");
  if (!is_gpu) {
    skip("a test of this size needs a GPU");
  }
  return is_gpu;
}

/// Writes `values` into the u8 tensor `memory`, from `offset` on.
void write_at(const Tensor& memory, std::int64_t offset, const HostArray& values) {
  static const Function copy = Function::parse(one_line_program("x: u8[N]", "x"));
  copy.run(memory.device().default_stream(), {upload(values)},
           {memory.as_strided(values.shape, {1}, offset)});
}

TEST_CASE("a small view whose offsets need 64 bits") {
  constexpr std::int64_t kStride = 1 << 30;
  const Tensor memory = Tensor::empty({2 * kStride + 4}, u8, device_under_test());
  for (const double row : {0, 1, 2}) {
    write_at(memory, static_cast<std::int64_t>(row) * kStride,
             array_of(u8, {row, 10 + row, 20 + row, 30 + row}));
  }
  const Function add_one = Function::parse(one_line_program("x: u8[3, 4]", "x + 1"));
  check_identical({array_of(u8, {3, 4}, {1, 11, 21, 31, 2, 12, 22, 32, 3, 13, 23, 33})},
                  {download(add_one.call({memory.as_strided({3, 4}, {kStride, 1})})[0])});
}

TEST_CASE("kernels that share a block's memory, on a small view whose offsets need 64 bits") {
  constexpr std::int64_t kRows = 65;
  constexpr std::int64_t kColumns = 3001;
  constexpr std::int64_t kStride = 1 << 25;
  const Program program("x: u8[65, 3001]",
                        "x.T, sum(x, axis=1), max(x, axis=0), argmin(x), cumsum(x, axis=1)");
  const HostArray x = Random(1).array(u8, {kRows, kColumns}, Values::wide);
  const Tensor memory = Tensor::empty({kRows * kStride}, u8, device_under_test());
  for (std::int64_t row = 0; row < kRows; ++row) {
    write_at(memory, row * kStride, ir::copy_strided(x, {kColumns}, {1}, row * kColumns));
  }
  Arrays results;
  for (const Tensor& result :
       program.function().call({memory.as_strided({kRows, kColumns}, {kStride, 1})})) {
    results.push_back(download(result));
  }
  check_identical(program.check({x}).results, results);
}

TEST_CASE("more elements than 32 bits can count" * doctest::test_suite("large")) {
  constexpr std::int64_t kSize = (std::int64_t{1} << 31) + 5;
  const Tensor x = Tensor::empty({kSize}, u8, device_under_test());
  write_at(x, 0, array_of(u8, {1, 2, 3, 4, 5, 6, 7, 8}));
  write_at(x, kSize - 8, array_of(u8, {11, 12, 13, 14, 15, 16, 17, 18}));
  for (const std::string& size : {std::string("N"), std::to_string(kSize)}) {
    const Tensor y =
        Function::parse(one_line_program(fmt::format("x: u8[{}]", size), "x + 1")).call({x})[0];
    check_identical(
        {array_of(u8, {2, 3, 4, 5, 6, 7, 8, 9}), array_of(u8, {12, 13, 14, 15, 16, 17, 18, 19})},
        {download(y.as_strided({8}, {1})), download(y.as_strided({8}, {1}, kSize - 8))});
  }
  const Tensor ones = upload(array_of(u8, {1})).as_strided({kSize}, {0});
  const Function count = Function::parse(one_line_program("x: u8[N]", "sum(x)"));
  CHECK(download(count.call({ones})[0]).get(0).to_integer() == kSize);
}

TEST_CASE("every kind of kernel past 32 bits" * doctest::test_suite("large")) {
  if (!is_gpu_or_skip()) {
    return;
  }
  // Element (r, c) is (3 * r + c) % 251.
  constexpr std::int64_t kRows = (1 << 16) + 3;
  constexpr std::int64_t kColumns = std::int64_t{251} * 132;
  const std::string pattern =
      fmt::format("astype((3 * arange({})[:, None] + arange({})) % 251, u8)", kRows, kColumns);
  const Tensor x =
      Function::parse(one_line_program("", pattern), {}, {.device = device_under_test()})
          .call({})[0];
  const auto of_x = [&](std::string_view result) {
    return Function::parse(one_line_program("x: u8[R, C]", result)).call({x})[0];
  };
  // The host checks the last elements, where a 32-bit offset would have wrapped.
  const auto check_end = [](const Tensor& tensor, auto formula) {
    constexpr std::int64_t kCount = 1000;
    const std::int64_t first = tensor.size() - kCount;
    HostArray expected = HostArray::zeros(tensor.dtype(), {kCount});
    for (std::int64_t offset = 0; offset < kCount; ++offset) {
      expected.set(offset, Scalar::from_integer(i64, formula(first + offset)));
    }
    check_identical({expected}, {download(tensor.as_strided({kCount}, {1}, first))});
  };
  const auto element = [](std::int64_t row, std::int64_t column) {
    return (3 * row + column) % 251;
  };
  const auto sum_of = [](std::int64_t count, auto term) {
    std::int64_t total = 0;
    for (std::int64_t number = 0; number < count; ++number) {
      total += term(number);
    }
    return total;
  };
  constexpr std::int64_t kRowSum = std::int64_t{132} * 250 * 251 / 2;

  check_end(x, [&](std::int64_t at) { return element(kRows - 1, at % kColumns); });
  check_end(of_x("x.T"), [&](std::int64_t at) { return element(at % kRows, kColumns - 1); });
  check_end(of_x("x[::-1]"), [&](std::int64_t at) { return element(0, at % kColumns); });
  check_end(of_x("take(x, R - 1 - arange(2), axis=0)"),
            [&](std::int64_t at) { return element(kRows - 2, at % kColumns); });
  check_end(of_x("sum(x, axis=1)"), [&](std::int64_t) { return kRowSum; });
  check_end(of_x("argmin(x, axis=1)"),
            [&](std::int64_t row) { return (251 - element(row, 0)) % 251; });
  check_end(of_x("sum(x, axis=0)"), [&](std::int64_t column) {
    return sum_of(kRows, [&](std::int64_t row) { return element(row, column); });
  });
  check_end(of_x("cumsum(x, axis=1, dtype=u8)"), [&](std::int64_t at) {
    return sum_of(at % kColumns + 1,
                  [&](std::int64_t column) { return element(kRows - 1, column); });
  });
  CHECK(download(of_x("sum(x)")).get(0).to_integer() == kRows * kRowSum);
  CHECK(download(of_x("argmax(where(arange(R)[:, None] == R - 1, x, 0))")).get(0).to_integer() ==
        (kRows - 1) * kColumns + 250 - element(kRows - 1, 0));
}

TEST_CASE("kernels that fill a GPU" * doctest::test_suite("large")) {
  if (!is_gpu_or_skip()) {
    return;
  }
  const auto check = [](std::string_view parameters, std::string_view results,
                        const Dimensions& dimensions = {}) {
    Program(parameters, results).check_random(dimensions, Values::whole);
  };
  check("x: bf16[N, 4096], b: bf16[4096]", "x * b + 1", {{"N", 1024}});
  check("x: bf16[1024, 32, 128], c: bf16[1024, 1, 128]",
        "concatenate([-x[..., 64:], x[..., :64]], axis=-1) * c");
  check("x: f32[1500, 1501]", "x[1:-1, 2:] + x[1:-1, :-2] + x[2:, 1:-1], x.T");
  check("x: u8[N]", "x + 1", {{"N", 9'000'001}});
  check("x: f32[R, C]", "x - max(x, axis=1, keepdims=True), sum(x, axis=0), sum(x)",
        {{"R", 601}, {"C", 20001}});
  check("x: bf16[40, 131072]", "x - sum(x, axis=1, keepdims=True)");
  check("x: f16[300000, 16]", "x - max(x, axis=1, keepdims=True), argmax(x, axis=1)");
  check("x: f32[R, C]", "cumsum(x, axis=1), cumsum(x, axis=0), cumsum(x)",
        {{"R", 300}, {"C", 16385}});
  check("x: f32[4400, 4097]", "sum(x, axis=0), cumsum(x, axis=0)");
  check("x: f32[1000, 768], i: i64[4096]", "take(x, i * 200, axis=0)");
  check("x: f32[9, 512], i: i32[8192, 512], s: f32[8192, 512]", "scatter_add(x, 0, i + 4, s)");
}

}  // namespace
}  // namespace kiln::test
