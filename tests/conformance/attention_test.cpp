// Attention, each case under every schedule that a tuner may choose. On the emulator each kernel
// costs a run of the host's compiler, so there the cases that only try shared code are left out.
#include <doctest/doctest.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/environment.hpp"
#include "ir/interpreter/compare.hpp"
#include "kiln/attention.hpp"
#include "kiln/ops.hpp"
#include "tests/conformance/schedules.hpp"
#include "tests/support/compilers.hpp"
#include "tests/support/fixtures.hpp"
#include "tests/support/text.hpp"

namespace kiln::test {
namespace {

struct AttentionSizes {
  std::int64_t heads;
  std::int64_t key_heads;
  std::int64_t queries;
  std::int64_t keys;
  std::int64_t depth;
  std::int64_t channels = depth;

  /// In a batch of two.
  std::string operands(std::string_view dtype) const {
    return fmt::format(
        "q: {0}[2, {1}, {3}, {5}], k: {0}[2, {2}, {4}, {5}], v: {0}[2, {2}, {4}, {6}]", dtype,
        heads, key_heads, queries, keys, depth, channels);
  }
};

bool tries_everything() {
  return !is_emulated() || environment("KILN_ATTENTION_SHAPES");
}

void check_attention_of(const Program& program, const Arrays& inputs, const RunOptions& options) {
  if (tries_everything()) {
    check_schedules(program, inputs, options);
  } else {
    program.check(inputs, options);
  }
}

void check_attention(Program program, const Dimensions& dimensions = {},
                     const RunOptions& options = {}) {
  check_attention_of(program, program.draw(dimensions), options);
}

/// `values`, with NaN in each line of `[..., line, element]` for which `is_spoilt(matrix, line)`.
HostArray with_nan_lines(HostArray values,
                         const std::function<bool(std::int64_t, std::int64_t)>& is_spoilt) {
  const std::int64_t lines = values.shape[values.rank() - 2];
  for (std::int64_t offset = 0; offset < values.size(); ++offset) {
    const std::int64_t line = offset / values.shape.back();
    if (is_spoilt(line / lines, line % lines)) {
      values.set(offset, Scalar::from_double(f64, std::nan("")));
    }
  }
  return values;
}

TEST_CASE("attention of heads that share their keys, with uneven lengths") {
  const AttentionSizes sizes = {4, 2, is_emulated() ? 45 : 301, is_emulated() ? 99 : 333, 64};
  check_attention({sizes.operands("bf16"), "attention(q, k, v, causal=True)"});
  check_attention(
      {sizes.operands("f32") + ", bias: f16[4, 1, " + std::to_string(sizes.keys) + "], s: f32",
       "attention(q, k, v, bias, scale=s / 16)"});
}

TEST_CASE("attention with heads of every size") {
  check_attention({AttentionSizes{1, 1, 40, 70, 256}.operands("f16"), "attention(q, k, v)"});
  // Neither is a whole number of vectors, and more queries than keys leaves the first with none.
  check_attention(
      {AttentionSizes{1, 1, 37, 19, 83, 21}.operands("bf16"), "attention(q, k, v, causal=True)"});
  if (tries_everything()) {
    check_attention(
        {AttentionSizes{2, 1, 70, 130, 192, 128}.operands("bf16"), "attention(q, k, v)"});
    check_attention({AttentionSizes{1, 1, 70, 130, 80}.operands("bf16"), "attention(q, k, v)"});
    check_attention({AttentionSizes{1, 1, 70, 130, 83, 100}.operands("f32"), "attention(q, k, v)"});
    check_attention({AttentionSizes{1, 1, 9, 40, 300, 260}.operands("f16"), "attention(q, k, v)"});
    check_attention(
        {AttentionSizes{2, 1, 21, 40, 7, 5}.operands("f64"),
         "attention(q, k, v), attention(q[:, :, :1], k, v), "
         "attention(q[..., :1], k[..., :1], v[..., :1]), "
         "attention(q, k[:, :, :1], v[:, :, :1]), attention(q[..., :0], k[..., :0], v), "
         "attention(q, k[:, :, :0], v[:, :, :0])"});
  }
}

TEST_CASE("a fully masked row of attention gives zeros") {
  for (const char* dtype : {"f16", "f32"}) {
    Program program(AttentionSizes{1, 1, 20, 70, 32}.operands(dtype) +
                        ", keep: bool[20, 70], bias: f32[20, 70]",
                    "attention(q, k, v, where(keep, bias, -inf))" +
                        std::string(tries_everything() ? ", attention(q, k, v, keep)" : ""));
    Arrays inputs = program.draw();
    for (std::int64_t key = 0; key < 70; ++key) {
      inputs[3].set(key + 70, {boolean, 0});
      // Masks as large as these are common, and must not overflow.
      inputs[4].set(key, Scalar::from_double(f32, key % 2 == 0 ? -0x1.fffffep127 : 0));
      inputs[4].set(key + 140, Scalar::from_double(f32, key < 64 ? -1e9 : 0));
    }
    for (const HostArray& result : program.check(inputs).results) {
      for (std::int64_t channel = 0; channel < 32; ++channel) {
        CHECK(result.get(32 + channel).to_double() == 0);
      }
    }
  }
}

TEST_CASE("attention decodes from a cache whose unused part holds anything") {
  const std::int64_t keys = is_emulated() ? 520 : 2100;
  for (const char* dtype : {"bf16", "f32"}) {
    Program program(AttentionSizes{4, 1, 1, keys, 64}.operands(dtype) + ", n: i32[2]",
                    "attention(q, k, v, causal=True, kv_lengths=n) + q");
    for (const auto& lengths : {std::array<std::int64_t, 2>{keys, 1}, {0, 259}}) {
      Arrays inputs = program.draw();
      const auto is_unused = [&](std::int64_t batch, std::int64_t key) {
        return key >= lengths.at(batch);
      };
      inputs[1] = with_nan_lines(inputs[1], is_unused);
      inputs[2] = with_nan_lines(inputs[2], is_unused);
      inputs[3] = array_of(i32, {lengths.begin(), lengths.end()});
      check_attention_of(program, inputs, {});
    }
    Arrays inputs = program.draw();
    inputs[3] = array_of(i32, {3, static_cast<double>(keys + 1)});
    CHECK(program.launch(inputs, {}).fault.find(std::to_string(keys + 1)) != std::string::npos);
    if (!tries_everything()) {
      break;
    }
  }
}

// On Hopper a block takes tile after tile, and its rings of stages go on from one to the next.
TEST_CASE("attention of more tiles than a card has room for") {
  if (!is_real_gpu()) {
    return;
  }
  check_attention(
      {AttentionSizes{36, 12, 140, 150, 8}.operands("f32"), "attention(q, k, v, causal=True)"});
  for (const char* options : {"causal=True", "mask_fn=blocks"}) {
    const AttentionSizes sizes = {36, 12, 260, 270, 8};
    Program program("def blocks(i, j): return (i // 128 + j // 128) % 2 == 0\n" +
                    one_line_program(sizes.operands("bf16") + ", n: i32[2]",
                                     fmt::format("attention(q, k, v, kv_lengths=n, {})", options)));
    // The shorter length leaves whole tiles with no key.
    const std::array<std::int64_t, 2> lengths = {sizes.keys, 70};
    const auto is_unused = [&](std::int64_t head, std::int64_t key) {
      return key >= lengths.at(head / sizes.key_heads);
    };
    Arrays inputs = program.draw();
    inputs[1] = with_nan_lines(inputs[1], is_unused);
    inputs[2] = with_nan_lines(inputs[2], is_unused);
    inputs[3] = array_of(i32, {lengths.begin(), lengths.end()});
    check_schedules(program, inputs, {}, 2);
  }
}

TEST_CASE("attention of many queries on a cache that it updates in place") {
  Program program(R"(
def f(q: f16[2, 2, 70, 64], k: f16[2, 2, 200, 64], v: f16[2, 2, 200, 64], start: i64):
    keys = update_slice(k, q, (0, 0, start))
    return attention(q, keys, v, causal=True, kv_lengths=start + 70), keys
)");
  Arrays inputs = program.draw();
  for (const int operand : {1, 2}) {
    inputs[operand] =
        with_nan_lines(inputs[operand], [](std::int64_t, std::int64_t key) { return key >= 93; });
  }
  inputs[3] = scalar_of(i64, 23);
  const RunOptions options = {.in_place = {{1, 1}}};
  check_attention_of(program, inputs, options);
}

// A NaN among the values spoils every row that multiplies its block, even by a weight of 0. So the
// rows stay right only if the blocks are skipped.
TEST_CASE("attention skips the blocks that are wholly masked") {
  for (const char* dtype : {"bf16", "f32"}) {
    Program program(fmt::format(R"(
def cap(score):
    return 5 * tanh(score / 5)
def keeps(head, query, key):
    ends = where(head == 0, key // 256 != 1, abs(key - 384 + query % 2) > 140)
    return ends & (key - query >= 128) & ~(key > query + 700)
def f({}, used: bool[1024]):
    return attention(q, k, v, used, score_fn=cap, mask_fn=keeps)
)",
                                AttentionSizes{2, 2, 20, 1024, 32}.operands(dtype)));
    Arrays inputs = program.draw();
    for (std::int64_t key = 512; key < 1024; ++key) {
      inputs[3].set(key, {boolean, 0});
    }
    for (std::int64_t key = 640; key < 1024; key += 3) {
      inputs[3].set(key, {boolean, 1});
    }
    const Arrays clean = program.check(inputs).results;
    inputs[2] = with_nan_lines(inputs[2], [](std::int64_t, std::int64_t key) {
      return key < 128 || (key >= 256 && key < 640) || key >= 768;
    });
    check_identical(clean, program.launch(inputs, {}).results);
    if (!tries_everything()) {
      break;
    }
  }
}

TEST_CASE("attention takes any function of positions as a mask") {
  if (!tries_everything()) {
    return;
  }
  // Each head has a mask of its own. Some wrap, and some are beyond interval arithmetic.
  const std::array masks = {"(j <= i) | (j < 70)",
                            "i // 64 == j // 64",
                            "(i - j) % 130 < 65",
                            "(j * j > 90 * i) ^ (j >> 6 == 1)",
                            "minimum(i, 100) * -1 < maximum(-j, -150) + b * 30",
                            "(j + 100).astype(i8) > 0",
                            "j + 9223372036854775800 > 0",
                            "(j > 63).astype(i32) + (i > 63).astype(i32) != 1",
                            "(j // (i - 50)).astype(bool)",
                            "(i & j) == 0",
                            "j / (i + 1) < 0.7"};
  std::string chosen = "j < 0";
  for (std::size_t head = 0; head < masks.size(); ++head) {
    chosen = fmt::format("where(h == {}, {}, {})", head, masks.at(head), chosen);
  }
  const auto check = [](std::string_view mask, const AttentionSizes& sizes) {
    check_attention(
        Program(fmt::format("def keeps(b, h, i, j): return {}\n", mask) +
                one_line_program(sizes.operands("bf16"), "attention(q, k, v, mask_fn=keeps)")));
  };
  check(chosen, {12, 12, 140, 200, 8});
  check(chosen, {12, 1, 3, 200, 8});
  check(
      "~((i - j > 40 + h) | (j.astype(i32) >= take([9, 150], b) + i)) & (j > -9223372036854775807)",
      {4, 2, 140, 200, 8});
  check("(j + 9223372036854775700 > 0) & (j.astype(i8) < 100)", {1, 1, 20, 300, 8});
}

TEST_CASE("attention's functions may read tensors") {
  const auto from_lambdas = jit([](Expr q, Expr k, Expr slopes, Expr document) {
    const auto alibi = [&](Expr score, Expr, Expr head, Expr query, Expr key) {
      return score + take(slopes, head) * (key - query);
    };
    const auto same = [&](Expr, Expr, Expr query, Expr key) {
      return take(document, query) == take(document, key);
    };
    return attention(q, k, k, {.causal = true, .score_fn = alibi, .mask_fn = same});
  });
  Program plain("q: f16[1, 2, 90, 32], k: f16[1, 1, 90, 32], slopes: f32[2], document: i32[90]",
                "attention(q, k, k, where(document[:, None] == document, slopes[:, None, None] * "
                "(arange(90) - arange(90)[:, None]), -inf), causal=True)");
  Arrays inputs = plain.draw();
  for (std::int64_t key = 0; key < 90; ++key) {
    inputs[3].set(key, Scalar::from_integer(i32, key / 37));
  }
  const std::vector results = {download(
      from_lambdas(upload(inputs[0]), upload(inputs[1]), upload(inputs[2]), upload(inputs[3])))};
  const ir::Comparison comparison =
      ir::compare_with_interpreter(plain.graph(), inputs, results, false)[0];
  CHECK_MESSAGE((comparison.agrees && comparison.undetermined == 0), comparison.report);
}

constexpr std::string_view kAttentionLayer = R"(
def heads(x):
    return transpose(reshape(x, (x.shape[0], x.shape[1], 3, 64)), (0, 2, 1, 3))
def mixed(qkv):
    y = attention(heads(qkv[..., :192]), heads(qkv[..., 192:384]), heads(qkv[..., 384:]), causal=True)
    return reshape(transpose(y, (0, 2, 1, 3)), (qkv.shape[0], qkv.shape[1], 192))
)";

TEST_CASE("attention reads slices of a projection in place, and joins its heads as it writes") {
  Program program(std::string(kAttentionLayer) + "def f(qkv: bf16[B, S, 576]): return mixed(qkv)");
  CHECK(program.check_random({{"B", 2}, {"S", is_emulated() ? 35 : 150}}).launches == 1);
}

TEST_CASE("attention of named sizes, in any layout") {
  using enum Arrangement;
  const Program program("q: f16[B, H, S, D], k: f16[B, G, T, D], v: f16[B, G, T, C]",
                        "attention(q, k, v, causal=True)");
  const Dimensions sizes = {{"B", 2},  {"H", 4},  {"G", 2}, {"S", 19},
                            {"T", 45}, {"D", 24}, {"C", 40}};
  check_attention(program, sizes, {.arguments = {reversed, column_major, dense}, .any_size = true});
  if (tries_everything()) {
    check_attention(program, sizes);
    check_attention(program, sizes,
                    {.arguments = {misaligned, column_major, padded_rows}, .results = misaligned});
    check_attention(program, sizes, {.arguments = {every_other, repeated, reversed}});
    for (const char* name : {"B", "S", "T", "D", "C"}) {
      Dimensions empty = sizes;
      empty[name] = 0;
      check_attention(program, empty, {.any_size = true});
    }
  }
}

TEST_CASE("attention among other operations") {
  if (!tries_everything()) {
    return;
  }
  const std::string operands = AttentionSizes{2, 2, 24, 24, 24}.operands("f32");
  check_attention({operands,
                   "attention(q, k, v), q @ transpose(k, (0, 1, 3, 2)), "
                   "sum(attention(q, k, attention(q, k, q), v @ k / 8), -1)"});
  check_attention({operands, "attention(q, k, v) * q"}, {}, {.in_place = {{0, 0}}});
  check_attention({operands, "attention(q * 2, k, ones(v.shape) + v, q > k)", {.fuse = false}});
  check_attention({AttentionSizes{2, 2, 24, 40, 32}.operands("bf16") + ", w: i8[2, 2, 40, 32]",
                   "attention(zeros(q.shape, bf16), k, w.astype(bf16))[:, :, ::2]"});
}

TEST_CASE("attention under every check") {
  if (tries_everything()) {
    const JitOptions checked = {.checks = {.bounds = true, .overflow = true}};
    Program program("def steps(s, i, j): return s + ((s * 0).astype(i32) + 2 * (j - i)) / 64\n" +
                        one_line_program(AttentionSizes{2, 1, 37, 70, 32}.operands("bf16"),
                                         "attention(q, k, v, causal=True, score_fn=steps)"),
                    checked);
    check_attention(program);
  }
}

TEST_CASE("attention is within twice PyTorch's error") {
  for (const FixtureGroup& group : load_fixtures("attention_accuracy")) {
    if (tries_everything()) {
      group.check_accuracy(Program(group.program()).launch(group.arguments, {}).results);
    }
  }
}

TEST_CASE("attention on every kind of CPU") {
  if (device_under_test().name() != "cpu") {
    return;
  }
  for (const Target& target : runnable_cpu_targets()) {
    check_attention({AttentionSizes{2, 1, 75, 90, 20}.operands("f32"),
                     "attention(q, k, v, causal=True), attention(q[:, :, :1], k, v)"},
                    {}, {.target = target});
  }
}

TEST_CASE("attention of random shapes") {
  const int count = std::stoi(environment("KILN_ATTENTION_SHAPES")
                                  .value_or(is_real_gpu() ? "16" : (is_emulated() ? "1" : "6")));
  const std::int64_t most_terms = is_real_gpu() ? 1 << 26 : 1 << 21;
  Random random(std::hash<std::string>()(device_under_test().name()));
  for (int done = 0; done < count;) {
    const std::int64_t key_heads = random.pick({1, 2, 3, 40});
    const AttentionSizes sizes = {key_heads * random.pick({1, 1, 3, 4}), key_heads,
                                  random.between(1, random.pick({2, 20, 150, 700})),
                                  random.between(1, random.pick({100, 700, 5000})),
                                  random.pick({16, 40, 64, 64, 96, 128, 128, 256})};
    if (sizes.heads * std::max<std::int64_t>(sizes.queries, 16) * sizes.keys * sizes.depth >
        most_terms) {
      continue;
    }
    const char* options =
        random.pick({"", "causal=True", "kv_lengths=n", "causal=True, kv_lengths=n",
                     "mask_fn=window, score_fn=cap", "mask_fn=blocks"});
    Program program(
        "def cap(s): return 9 * tanh(s / 9)\n"
        "def window(i, j): return (j <= i + 50) & (i - j < 70)\n"
        "def blocks(i, j): return (i // 64 + j // 128) % 2 == 0\n" +
        one_line_program(
            sizes.operands(random.pick({"bf16", "bf16", "f16", "f32"})) + ", n: i64[2]",
            fmt::format("attention(q, k, v, {})", options)));
    Arrays inputs = program.draw();
    inputs[3] = random.integers(i64, {2}, 0, sizes.keys);
    RunOptions run;
    if (done % 4 == 3) {
      run.target = older_target();
    }
    check_schedules(program, inputs, run, 3);
    ++done;
  }
}

TEST_CASE("attention stores no scores, and a layer needs no copy" *
          doctest::test_suite("no device")) {
  std::string layers =
      std::string(kAttentionLayer) + "def f(x: bf16[4, 8192, 192], w: bf16[576, 192]):\n";
  constexpr int kLayers = 20;
  for (int layer = 0; layer < kLayers; ++layer) {
    layers += "    x = x + linear(mixed(linear(x, w)), w[:192])\n";
  }
  const ir::Graph graph = parsed(layers + "    return x\n");
  for (const char* target : {"sm_90a", "sm_80", "sm_75", "gfx942", "gfx1100", "cpu:x86-64-v3"}) {
    const plan::Plan plan = codegen::lower(graph, dense_call(graph, {}), parse_target(target)).plan;
    CHECK_MESSAGE(plan.workspace_bytes.evaluate({}) < 8192 * 8192 * 3, target);
    // Without matrix units, a matmul first widens its operands.
    CHECK_MESSAGE(
        (plan.launches.size() == std::size_t{3} * kLayers || target == std::string("sm_75")),
        target);
  }
}

// The tests of AMD compile it for the other units.
TEST_CASE("attention compiles for mma.sync and for gfx12" * doctest::test_suite("no device")) {
  const ir::Graph graph = parsed(one_line_program(AttentionSizes{2, 1, 4, 64, 32}.operands("bf16"),
                                                  "attention(q, k, v, causal=True)"));
  for (const char* name : {"sm_80", "gfx1201"}) {
    const Target target = parse_target(name);
    if (has_compiler(target)) {
      const codegen::KernelSource kernel =
          codegen::lower(graph, dense_call(graph, {}), target).kernels.at(0);
      CHECK(
          !detail::compiler_for(target).compile({target, kernel.text, kernel.entry}).code.empty());
    }
  }
}

// No emulator runs these, so without a card nothing else would notice if they did not compile.
TEST_CASE("attention and convolution compile for Hopper" * doctest::test_suite("no device")) {
  const Target target = parse_target("sm_90a");
  const ir::Graph graph = parsed(
      one_line_program(AttentionSizes{40, 10, 130, 130, 64}.operands("bf16") +
                           ", n: i32[2], x: bf16[8, 64, 14, 14], w: bf16[64, 64, 3, 3]",
                       "attention(q, k, v, causal=True, kv_lengths=n), conv2d(x, w, padding=1)"));
  const codegen::Program lowered = codegen::lower(graph, dense_call(graph, {}), target);
  int with_maps = 0;
  for (const plan::Launch& launch : lowered.plan.launches) {
    const codegen::KernelSource& kernel = lowered.kernels.at(launch.kernel);
    with_maps += launch.tensor_maps.empty() ? 0 : 1;
    if (!launch.tensor_maps.empty() && has_compiler(target)) {
      CHECK(
          !detail::compiler_for(target).compile({target, kernel.text, kernel.entry}).code.empty());
    }
  }
  CHECK(with_maps == 2);
}

}  // namespace
}  // namespace kiln::test
