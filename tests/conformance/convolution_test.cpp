// Convolutions under the schedules that a tuner may choose, and the layers that go with them.
#include <doctest/doctest.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "codegen/matmul/convolution.hpp"
#include "tests/conformance/schedules.hpp"
#include "tests/support/text.hpp"

namespace kiln::test {
namespace {

constexpr std::size_t kConvolutionSchedules = 8;

/// A convolution of `x` by `w`, where they and the result have their channels last.
std::string channels_last(std::string_view options, std::string_view x = "x",
                          std::string_view w = "w") {
  return fmt::format(
      "transpose(conv2d(transpose({}, (0, 3, 1, 2)), transpose({}, (0, 3, 1, 2)), {}), "
      "(0, 2, 3, 1))",
      x, w, options);
}

void check_convolution(Program program, const Dimensions& dimensions = {},
                       const RunOptions& options = {}) {
  check_schedules(program, program.draw(dimensions, Values::whole), options, kConvolutionSchedules);
}

// A real GPU gets enough channels for Hopper's kernel.
int many_channels() {
  return is_real_gpu() ? 64 : 16;
}

TEST_CASE("convolution with its channels last, and an epilogue") {
  const std::string parameters = fmt::format(
      "r: bf16[N, 7, 9, 40], x: bf16[N, 7, 9, {0}], w: bf16[40, 3, 3, {0}], b: bf16[40]",
      many_channels());
  const Program program(parameters, "relu(r + " + channels_last("b, padding=1") + ")");
  check_convolution(program, {{"N", 3}}, {.in_place = {{0, 0}}});
  // A newer card runs sm_80's PTX, which is the only check of its instructions on such a card.
  if (is_real_gpu() && device_under_test().target() == "sm_90a") {
    check_convolution(program, {{"N", 3}}, {.target = parse_target("sm_80")});
  }
}

TEST_CASE("convolution with its channels first") {
  check_convolution({"x: f16[2, 3, 15, 14], w: f16[24, 3, 5, 4], b: f16[24]",
                     "conv2d(x, w, b, stride=2, padding=(2, 1))"});
  check_convolution({"x: f32[2, 6, 9, 11], w: f32[36, 3, 2, 3]",
                     "conv2d(x, w, padding='same', dilation=(3, 2), groups=2)"});
}

TEST_CASE("convolution keeps NaN and infinity to their own windows") {
  Program program(fmt::format("x: bf16[2, 6, 5, {0}], w: bf16[24, 3, 3, {0}]", many_channels()),
                  channels_last("padding=(0, 1)"));
  Arrays inputs = program.draw({}, Values::signs);
  const std::int64_t image = inputs[0].size() / 2;
  inputs[0].set(image - 1, Scalar::from_double(f64, NAN));
  inputs[0].set(image + 4 * std::int64_t{many_channels()}, Scalar::from_double(f64, HUGE_VAL));
  check_schedules(program, inputs, {}, kConvolutionSchedules);
}

TEST_CASE("depthwise convolution, group norm and adaptive pooling") {
  check_convolution({"x: f16[2, 7, 6, 16], w: f16[16, 3, 3, 1], b: f16[16]",
                     channels_last("b, padding=1, stride=(1, 2), groups=16")});
  Program("x: f32[2, 6, 5, 7], w: f32[6]",
          "silu(group_norm(x, 3, w, w)), adaptive_avg_pool2d(x, (2, 3))")
      .check_random();
}

TEST_CASE("convolution in other dtypes, layouts and sizes" * doctest::test_suite("large")) {
  using enum Arrangement;
  for (const std::string_view dtype : {"f64", "i8", "f8e4m3"}) {
    check_convolution({fmt::format("x: {0}[1, 5, 6, 128], w: {0}[24, 2, 2, 128]", dtype),
                       channels_last("padding=1")});
  }
  check_convolution({"x: f32[2, 64, 37], w: f32[48, 32, 3]",
                     "conv1d(x, w, padding=3, dilation=2, groups=2, tf32=True)"});
  check_convolution({"x: f16[3, 7, 9, 64], w: f16[72, 1, 1, 64]", channels_last("stride=2")});
  check_convolution({"x: f16[2, 8, 8, 8], w: f16[16, 8, 3, 3], u: f16[16, 8, 3, 3]",
                     "silu(conv2d(x, w, padding=1)) * conv2d(x, u, padding=1)"});
  check_convolution({"x: f32[3, 4, 9], w: f32[8, 1, 4]", "conv1d(x, w, padding=3, groups=4)"});

  const Program named("x: bf16[N, C, H, W], w: bf16[F, C, 3, S]", "conv2d(x, w, padding=(1, 2))");
  const Dimensions sizes = {{"N", 2}, {"C", 64}, {"H", 5}, {"W", 6}, {"F", 20}, {"S", 2}};
  check_convolution(named, sizes);
  check_convolution(named, sizes, {.any_size = true});
  check_convolution(named, {{"N", 2}, {"C", 5}, {"H", 9}, {"W", 8}, {"F", 33}, {"S", 3}},
                    {.arguments = {reversed, every_other}, .results = misaligned});
  check_convolution(named, {{"N", 0}, {"C", 5}, {"H", 9}, {"W", 8}, {"F", 33}, {"S", 3}});
}

constexpr std::string_view kResidualBlock = R"(
def normed(x, c):
    return batch_norm(x, c, c * c + 1, c, c)

def block(x: bf16[N, 8, 14, 14], w: bf16[64, 8, 3, 3], u: bf16[64, 64, 3, 3], c: f32[64]):
    a = max_pool2d(relu(conv2d(x, w, padding=1)), 3, 2, 1)
    b = relu(normed(conv2d(a, u, padding=1), c))
    return adaptive_max_pool2d(relu(a + conv2d(b, u, padding=1)), 1)
)";

TEST_CASE("convolutions among other layers" * doctest::test_suite("large")) {
  Program program{std::string(kResidualBlock)};
  program.check_random({{"N", 2}}, Values::signs);
  // Each window reads elements that others write.
  check_convolution({"x: f32[1, 12, 9, 9], w: f32[12, 12, 3, 3]", "conv2d(x, w, padding=1)"}, {},
                    {.in_place = {{0, 0}}});
}

TEST_CASE("convolution of many tiles" * doctest::test_suite("large")) {
  if (!is_real_gpu()) {
    return check_convolution(
        {"x: f32[2, 19, 17, 32], w: f32[24, 3, 3, 32]", channels_last("padding=1")});
  }
  // Each schedule must give the bits of the first, so the interpreter's part is small.
  Program program("x: bf16[5, 13, 14, 128], w: bf16[136, 3, 3, 128]", channels_last("padding=1"));
  check_schedules(program, program.draw({}, Values::whole), {}, 4 * kConvolutionSchedules);
  check_convolution({"x: bf16[12, 56, 56, 64], w: bf16[8, 2, 1, 64]", channels_last("padding=0")});
}

TEST_CASE("a convolution stores no windows" * doctest::test_suite("no device")) {
  const auto plan_of = [](const std::string& text, const std::string& target) {
    const ir::Graph graph = parsed(text);
    return codegen::lower(graph, dense_call(graph, {}), parse_target(target)).plan;
  };
  const std::string last =
      one_line_program("x: bf16[64, 56, 56, 128], w: bf16[128, 3, 3, 128], b: bf16[128]",
                       "relu(" + channels_last("b, padding=1") + ")");
  const std::string first = one_line_program("x: bf16[64, 64, 56, 56], w: bf16[64, 64, 3, 3]",
                                             "conv2d(relu(conv2d(x, w, padding=1)), w, stride=2)");
  constexpr std::int64_t kImageBytes = std::int64_t{64} * 64 * 56 * 56 * 2;
  for (const std::string target : {"sm_90a", "sm_80", "gfx942", "gfx1100", "cpu:x86-64-v3"}) {
    INFO(target);
    const plan::Plan plan = plan_of(last, target);
    CHECK(plan.launches.size() == 1);
    CHECK(plan.launches[0].tensor_maps.empty() == (target != "sm_90a"));
    // The input is turned once, as are the filters, and the image between is written turned.
    const plan::Plan chain = plan_of(first, target);
    CHECK(chain.launches.size() <= 5);
    CHECK(chain.workspace_bytes.evaluate({}) < 2.1 * kImageBytes);
  }
}

using Integers = std::vector<std::int64_t>;

/// The offset that the copy engine reads for row `row` of a box at `corner`, or -1 if it gives 0.
std::int64_t engine_offset(const codegen::TensorMap& map, const ir::Indices& corner, int row) {
  std::int64_t offset = map.start.offset() + corner[0].offset();
  for (std::size_t axis = 1; axis < 4; ++axis) {
    const std::int64_t place = corner[axis].offset() + row % map.box.at(axis);
    row /= map.box.at(axis);
    if (place < 0 || place >= map.sizes[axis].offset()) {
      return -1;
    }
    offset += place * map.strides[axis - 1].offset();
  }
  return offset;
}

// No emulator runs Hopper's kernel, so this holds its arithmetic to the definition.
TEST_CASE("Hopper's boxes hold each window once" * doctest::test_suite("no device")) {
  constexpr int kStep = 64;
  for (const auto& [down, across] :
       {std::pair(ir::WindowAxis{7, 1, 7, 3}, ir::WindowAxis{9, 3, 13, 2, 1, 2}),
        std::pair(ir::WindowAxis{7, 0, 4, 1, 2}, ir::WindowAxis{1, 1, 1, 3})}) {
    codegen::Image image = {{3, 2, 2 * kStep, {down, across}}};
    ir::Axes axes;
    image.position = add_axes(axes, image.shape());
    image.offset = offset_in(axes) + 8;
    const ir::Indices windows = image.windows.row_shape();
    const std::int64_t depth = product(image.windows.depth_shape()).offset();
    for (const int size : {32, 256}) {
      const codegen::matmul::Boxes boxes(image, {3, windows[1].offset(), windows[2].offset()},
                                         size);
      const codegen::TensorMap map = boxes.map(kStep);
      Integers seen(product(windows).offset());
      int wrong = 0;
      for (int row = 0; row < boxes.rows().offset() + size; ++row) {
        const ir::Indices window = boxes.window(row / size, row % size);
        if (!std::ranges::equal(window, windows, ir::provably_less)) {
          continue;
        }
        ++seen.at(flatten(window, windows).offset());
        for (std::int64_t at = 0; at < depth + 2 * std::int64_t{kStep}; at += kStep) {
          const ir::Indices tap = unflatten(at, image.windows.depth_shape());
          const ir::Indices pixel = {window[0], down.place(window[1], tap[0]),
                                     across.place(window[2], tap[1]), 1, tap[2]};
          const bool exists = at < depth && std::ranges::all_of(pixel, ir::provably_non_negative) &&
                              std::ranges::equal(pixel, image.shape(), ir::provably_less);
          const std::int64_t expected = exists ? flatten(pixel, image.shape()).offset() + 8 : -1;
          wrong +=
              engine_offset(map, boxes.source(row / size, 1, at), row % size) != expected ? 1 : 0;
        }
      }
      CHECK(wrong == 0);
      CHECK(seen == Integers(seen.size(), 1));
    }
  }
}

}  // namespace
}  // namespace kiln::test
