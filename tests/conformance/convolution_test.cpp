// Convolutions under the schedules that a tuner may choose, and the layers that go with them.
#include <doctest/doctest.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "codegen/matmul/boxes.hpp"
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
  if (older_target()) {
    check_convolution(program, {{"N", 3}}, {.target = older_target()});
  }
}

TEST_CASE("convolution with its channels first") {
  check_convolution({"x: f16[2, 3, 15, 14], w: f16[24, 3, 5, 4], b: f16[24]",
                     "conv2d(x, w, b, stride=2, padding=(2, 1))"});
  check_convolution({"x: f32[2, 6, 9, 11], w: f32[36, 3, 2, 3]",
                     "conv2d(x, w, padding='same', dilation=(3, 2), groups=2)"});
}

TEST_CASE("convolution keeps NaN and infinity to their own windows") {
  for (const std::int64_t channels : {many_channels() + 8, 3}) {
    Program program(fmt::format("x: bf16[2, 6, 5, {0}], w: bf16[24, 3, 3, {0}]", channels),
                    channels_last("padding=(0, 1)"));
    Arrays inputs = program.draw({}, Values::signs);
    const std::int64_t image = inputs[0].size() / 2;
    inputs[0].set(image - 1, Scalar::from_double(f64, NAN));
    inputs[0].set(image + 4 * channels, Scalar::from_double(f64, HUGE_VAL));
    inputs[1].set(4 * channels, Scalar::from_double(f64, HUGE_VAL));
    check_schedules(program, inputs, {}, kConvolutionSchedules);
  }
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

TEST_CASE("convolution with strides, and channels that do not fill a step" *
          doctest::test_suite("large")) {
  check_convolution(
      {"x: bf16[2, 31, 18, 3], w: bf16[64, 7, 7, 3]", channels_last("stride=2, padding=3")});
  check_convolution(
      {"x: f16[3, 9, 11, 72], w: f16[40, 3, 2, 72]", channels_last("stride=(2, 3), padding=1")});
  check_convolution({"x: f16[2, 12, 9, 24], w: f16[3, 3, 24, 72]",
                     channels_last("padding=2, dilation=2", "x", "transpose(w, (3, 0, 1, 2))")});
  check_convolution({"x: f16[1, 9, 20, 6], w: f16[32, 2, 4, 3]",
                     channels_last("stride=(1, 2), padding=2, dilation=(1, 2), groups=2")});
  check_convolution({"x: bf16[2, 7, 8, 128], w: bf16[48, 3, 3, 64]",
                     channels_last("stride=2, padding=1, groups=2")});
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
  // Here each block takes several tiles, so its rings go round.
  Program rounds("x: bf16[24, 56, 56, 16], w: bf16[8, 3, 1, 16]", channels_last("padding=(1, 0)"));
  check_schedules(rounds, rounds.draw({}, Values::whole));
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

/// The offset that the copy engine reads for line `line` of a box at `corner`, or -1 if it gives 0.
std::int64_t engine_offset(const codegen::TensorMap& map, const ir::Indices& corner, int line) {
  std::int64_t offset = map.start.offset();
  for (std::size_t axis = 0; axis < 4; ++axis) {
    const int lines = axis == 0 ? 1 : map.box.at(axis);
    const std::int64_t place =
        corner[axis].offset() + std::int64_t{line % lines} * (map.gaps.at(axis) + 1);
    line /= lines;
    if (place < 0 || place >= map.sizes[axis].offset()) {
      return -1;
    }
    offset += place * (axis == 0 ? 1 : map.strides[axis - 1].offset());
  }
  return line == 0 ? offset : -2;
}

/// Holds what each step reads for each window of the last group to the definition.
void check_boxes(const ir::Windows& windows, int size, bool has_halo) {
  constexpr int kStep = 64;
  codegen::Image image = {windows};
  ir::Axes axes;
  image.position = add_axes(axes, image.shape());
  image.offset = offset_in(axes) + 8;
  const ir::Indices shape = windows.row_shape();
  const ir::Index group = windows.groups - 1;
  const codegen::matmul::Boxes boxes(
      windows, {shape[0].offset(), shape[1].offset(), shape[2].offset()}, size, has_halo, kStep);
  const codegen::TensorMap map = boxes.map(image);
  CHECK(map.box[1] * map.box[2] * map.box[3] == boxes.pixels());
  const auto& [down, across] = windows.axes;
  const std::int64_t channels = windows.channels.offset();
  const std::int64_t pieces =
      (down.taps * across.taps * ceil_div(windows.channels, kStep)).offset();
  Integers seen(product(shape).offset());
  int wrong = 0;
  for (int row = 0; row < boxes.rows().offset() + size; ++row) {
    const ir::Indices window = boxes.window(row / size, row % size);
    if (!std::ranges::equal(window, shape, ir::provably_less)) {
      continue;
    }
    ++seen.at(flatten(window, shape).offset());
    std::set<std::pair<std::int64_t, std::int64_t>> taken;
    for (int step = 0; step < boxes.steps().offset() + 2; ++step) {
      const ir::Indices source = boxes.source(row / size, group, step);
      const std::int64_t channel = source[4].offset();
      const ir::Indices tap = unflatten(source[5], ir::Indices{down.taps, across.taps});
      const ir::Indices pixel = {window[0], down.place(window[1], tap[0]),
                                 across.place(window[2], tap[1]), group, channel};
      const bool exists = std::ranges::all_of(pixel, ir::provably_non_negative) &&
                          std::ranges::equal(pixel, image.shape(), ir::provably_less);
      const std::int64_t expected = exists ? flatten(pixel, image.shape()).offset() + 8 : -1;
      const int use = step % boxes.steps_served();
      const int line = row % size / 8 * boxes.group_pitch() + row % 8 + use * boxes.tap_pitch();
      wrong +=
          engine_offset(map, boxes.source(row / size, group, step - use), line) != expected ? 1 : 0;
      wrong += channel < channels && !taken.emplace(source[5].offset(), channel).second ? 1 : 0;
    }
    wrong += std::ssize(taken) != pieces ? 1 : 0;
  }
  CHECK(wrong == 0);
  CHECK(seen == Integers(seen.size(), 1));
}

// No emulator runs Hopper's kernel, so this checks its arithmetic.
TEST_CASE("Hopper's boxes hold each window once" * doctest::test_suite("no device")) {
  using Axis = ir::WindowAxis;
  const ir::Windows grouped = {3, 2, 128, {Axis{7, 1, 7, 3}, Axis{9, 3, 13, 2, 1, 2}}};
  const ir::Windows thinned = {3, 2, 128, {Axis{7, 0, 4, 1, 2}, Axis{1, 1, 1, 3}}};
  const ir::Windows strided = {2, 1, 72, {Axis{19, 2, 10, 3, 2, 2}, Axis{11, 1, 4, 2, 3}}};
  for (const ir::Windows& windows : {grouped, thinned, strided}) {
    check_boxes(windows, 32, false);
    check_boxes(windows, 256, false);
    check_boxes(windows, 64, windows.axes[0].taps != 1);
  }
}

}  // namespace
}  // namespace kiln::test
