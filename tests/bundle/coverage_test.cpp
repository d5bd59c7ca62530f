#include "jit/variants/coverage.hpp"

#include <limits>
#include <set>

#include "codegen/program/symbols.hpp"
#include "jit/from_graph.hpp"
#include "jit/variants/sizes.hpp"
#include "tests/bundle/helpers.hpp"

namespace kiln::test {
namespace {

using Guards = std::vector<plan::Guard>;

Formula random_formula(Random& random, int depth) {
  using Op = Formula::Op;
  if (depth == 0) {
    return {{{Op::symbol, random.between(0, 1)}}};
  }
  Formula formula = random_formula(random, depth - 1);
  const Formula right = random.one_in(3) ? random_formula(random, random.between(0, depth - 1))
                                         : Formula{{{Op::constant, random.between(-9, 24)}}};
  formula.steps.insert(formula.steps.end(), right.steps.begin(), right.steps.end());
  formula.steps.push_back(
      {random.pick({Op::add, Op::multiply, Op::floor_div, Op::floor_mod, Op::min, Op::max})});
  return formula;
}

bool any_serves(const std::vector<Guards>& variants, const std::vector<std::int64_t>& sizes) {
  return std::ranges::any_of(
      variants, [&](const Guards& guards) { return detail::guards_hold(guards, sizes); });
}

}  // namespace

TEST_SUITE_BEGIN("no device");

TEST_CASE("covering finds just the answers that visiting every size finds") {
  constexpr std::int64_t kMost = std::numeric_limits<std::int64_t>::max();
  for (int seed = 0; seed < 150; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    std::vector<std::pair<Formula, std::int64_t>> questions;
    for (int i = 0; i < 4; ++i) {
      const Formula formula = random_formula(random, random.between(1, 3));
      questions.emplace_back(
          formula, formula.evaluate(std::array{random.between(0, 40), random.between(0, 40)}));
    }
    const auto answers_at = [&](std::span<const std::int64_t> sizes) {
      std::vector<bool> answers;
      for (const auto& [formula, limit] : questions) {
        answers.push_back(formula.evaluate(sizes) <= limit);
      }
      return answers;
    };
    const std::array<SizeRange, 2> ranges = {
        {{random.between(0, 5), 40}, {random.between(0, 20), 33}}};
    std::multiset<std::vector<bool>> found;
    CHECK(detail::cover(ranges, [&](std::span<const std::int64_t> sizes) {
      const std::vector<bool>& answers = *found.insert(answers_at(sizes));
      Guards guards;
      for (const auto& [formula, limit] : questions) {
        guards.push_back(answers[guards.size()] ? plan::Guard{formula, -kMost, limit}
                                                : plan::Guard{formula, limit + 1, kMost});
      }
      return guards;
    }));
    std::set<std::vector<bool>> all;
    for (std::int64_t a = ranges[0].min; a <= ranges[0].max; ++a) {
      for (std::int64_t b = ranges[1].min; b <= ranges[1].max; ++b) {
        all.insert(answers_at(std::array{a, b}));
      }
    }
    CHECK(std::ranges::equal(found, all));
  }
}

TEST_CASE("for wide ranges, each size has the very kernels that a call would get") {
  struct Case {
    const char* parameters;
    const char* results;
    const char* target;
    SizeRanges ranges;
  };
  const std::vector<Case> cases = {
      {"x: bf16[R, C]", "softmax(x)", "sm_90a", {{"C", {1, 1 << 17}}, {"R", {1, 8192}}}},
      {"x: f16[B, S, 96], b: f16[96]",
       "gelu(x + b)",
       "gfx942",
       {{"B", {1, 512}}, {"S", {0, 1 << 20}}}},
      {"x: bf16[M, 512], w: bf16[512, 512]", "x @ w", "sm_90a", {{"M", {1, 16384}}}},
      {"x: f32[N]",
       "sum(reshape(x, [-1, 3]), axis=0)",
       "cpu",
       {{"N", {1, std::int64_t{1} << 33}}}}};
  for (const Case& each : cases) {
    INFO(std::string(each.results));
    const ir::Graph graph = ops::parse_program(one_line_program(each.parameters, each.results), "");
    const Target target = parse_target(each.target);
    std::vector<codegen::Program> variants;
    CHECK(detail::lower_all_sizes(graph, detail::dense_call(graph), each.ranges,
                                  [&](const codegen::Call& call) -> const plan::Plan& {
                                    return variants.emplace_back(lower(graph, call, target)).plan;
                                  }));
    Random random(3);
    for (int sample = 0; sample < 40; ++sample) {
      detail::Dimensions sizes;
      for (const auto& [name, range] : each.ranges) {
        const std::int64_t unit = (name == "N" ? 3 : 1) << random.between(0, 4);
        const std::int64_t most = std::max<std::int64_t>(range.max >> random.between(0, 16), unit);
        sizes[name] = random.between(1, most / unit) * unit;
      }
      const codegen::Program called = detail::lower_dense(graph, sizes, target);
      std::vector<std::int64_t> symbols;
      for (const plan::Symbol& symbol : called.plan.symbols) {
        symbols.push_back(sizes.at(symbol.name));
      }
      const auto listed = std::ranges::find_if(variants, [&](const codegen::Program& variant) {
        return detail::guards_hold(variant.plan.guards, symbols);
      });
      REQUIRE(listed != variants.end());
      CHECK(std::ranges::equal(listed->kernels, called.kernels, {}, &codegen::KernelSource::text,
                               &codegen::KernelSource::text));
    }
  }
}

TEST_CASE("a reshape that divides sizes is covered at once, and just where it fills its shape") {
  const std::vector<std::pair<std::string, bool (*)(std::int64_t, std::int64_t)>> cases = {
      {"[-1, 4]", [](std::int64_t b, std::int64_t n) { return b * n % 4 == 0; }},
      {"[B, -1, 4]", [](std::int64_t b, std::int64_t n) { return b == 0 || n % 4 == 0; }},
      {"[B // 2, 2, N // 4, 4]",
       [](std::int64_t b, std::int64_t n) { return b * n == 0 || (b % 2 == 0 && n % 4 == 0); }}};
  const Target target = parse_target("cpu");
  for (const auto& each : cases) {
    const std::string& shape = each.first;
    CAPTURE(shape);
    const ir::Graph graph =
        ops::parse_program(one_line_program("x: f32[B, N]", "reshape(x, " + shape + ") + 1"), "");
    std::vector<Guards> variants;
    plan::Plan last;
    REQUIRE(detail::lower_all_sizes(graph, detail::dense_call(graph),
                                    {{"B", {0, 16}}, {"N", {0, 1 << 24}}},
                                    [&](const codegen::Call& call) -> const plan::Plan& {
                                      last = lower(graph, call, target).plan;
                                      variants.push_back(last.guards);
                                      return last;
                                    }));
    for (std::int64_t b = 0; b <= 16; ++b) {
      for (std::int64_t n = 0; n <= 20; ++n) {
        CHECK(any_serves(variants, {b, n}) == each.second(b, n));
      }
    }
  }
}

TEST_CASE("covering gives up where every size needs a variant of its own") {
  std::vector<Guards> variants;
  CHECK_FALSE(
      detail::cover(std::array{SizeRange{1, 1 << 30}}, [&](std::span<const std::int64_t> sizes) {
        return variants.emplace_back(Guards{{{{{Formula::Op::symbol, 0}}}, sizes[0], sizes[0]}});
      }));
  CHECK(any_serves(variants, {1}));
}

TEST_SUITE_END();

}  // namespace kiln::test
