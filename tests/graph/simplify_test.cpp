#include "ir/simplify.hpp"

#include <doctest/doctest.h>

#include "ir/verify.hpp"
#include "tests/graph/nodes.hpp"

namespace kiln::ir {
namespace {

using enum ElementOp;

bool simplifies_to(const NodePtr& x, const NodePtr& before, const NodePtr& after) {
  const Graph simple = simplify({"f", {x}, {before}});
  verify(simple);
  return same_graph(simple, {"f", {x}, {after}});
}

bool stays(const NodePtr& x, const NodePtr& node) {
  return simplifies_to(x, node, node);
}

TEST_CASE("constants fold only where every device agrees") {
  const NodePtr x = input(f32, {4});
  CHECK(
      simplifies_to(x, mapped(add, {constant(bf16, 256), constant(bf16, 1)}), constant(bf16, 256)));
  CHECK(simplifies_to(x, converted(make_node(DimValue{7}, i64, {}), f32), constant(f32, 7)));
  CHECK(stays(x, mapped(exp, {constant(f32, 1)})));
  CHECK(stays(x, mapped(fast_reciprocal, {constant(f32, 3)})));
  CHECK(stays(x, mapped(divide, {constant(f32, 0), constant(f32, 0)})));
  CHECK(stays(x, mapped(add, {x, constant(f32, 0)})));
}

TEST_CASE("a broadcast scalar is used as it is") {
  const NodePtr x = input(f32, {4});
  const auto spread = [](double value) {
    return derived(Broadcast{}, {4}, {constant(f32, value)});
  };
  CHECK(simplifies_to(x, mapped(add, {x, spread(2)}), mapped(add, {x, constant(f32, 2)})));
  CHECK(simplifies_to(x, mapped(multiply, {spread(2), spread(3)}), spread(6)));
}

TEST_CASE("common subexpressions merge, but the two zeros and like inputs do not") {
  const NodePtr x = input(f32, {4});
  const NodePtr twin = input(f32, {4});
  const auto plus = [](const NodePtr& a, double value) {
    return mapped(add, {a, constant(f32, value)});
  };
  const Graph simple =
      simplify({"f", {x, twin}, {plus(x, 0.0), plus(x, 0.0), plus(x, -0.0), plus(twin, 0.0)}});
  CHECK(simple.outputs[0] == simple.outputs[1]);
  CHECK(simple.outputs[0] != simple.outputs[2]);
  CHECK(simple.outputs[0] != simple.outputs[3]);
  CHECK(simple.inputs == std::vector{x, twin});
}

TEST_CASE("a pair of casts goes only if it loses nothing") {
  const auto round_trip_goes = [](DType dtype, DType via) {
    const NodePtr x = input(dtype, {4});
    return simplifies_to(x, converted(converted(x, via), dtype), x);
  };
  CHECK(round_trip_goes(bf16, f32));
  CHECK(round_trip_goes(i8, u32));
  CHECK(round_trip_goes(boolean, f16));
  CHECK_FALSE(round_trip_goes(f32, bf16));
  CHECK_FALSE(round_trip_goes(f16, bf16));
  CHECK_FALSE(round_trip_goes(i32, f32));
  CHECK_FALSE(round_trip_goes(u8, boolean));
}

TEST_CASE("views merge or go") {
  const NodePtr x = input(f32, {2, 2, 2});
  const auto turned = [](const NodePtr& a, std::vector<int> order) {
    return derived(Transpose{std::move(order)}, a->shape, {a});
  };
  CHECK(simplifies_to(x, turned(turned(x, {1, 2, 0}), {2, 0, 1}), x));
  CHECK(simplifies_to(x, turned(turned(x, {1, 0, 2}), {0, 2, 1}), turned(x, {1, 2, 0})));
  CHECK(simplifies_to(x, derived(Reshape{}, x->shape, {derived(Reshape{}, {8}, {x})}), x));
  CHECK(simplifies_to(x, derived(Slice{{0, 0, 0}, {1, 1, 1}}, x->shape, {x}), x));
  CHECK(stays(x, derived(Slice{{1, 0, 0}, {-1, 1, 1}}, x->shape, {x})));

  const Index n = Index::symbol("N");
  const NodePtr y = input(f32, {n});
  CHECK(stays(y, derived(Reshape{}, {n}, {derived(Reshape{}, {floor_div(n, 4), 4}, {y})})));
}

TEST_CASE("a very deep graph needs no stack") {
  const NodePtr x = input(i32, {4});
  NodePtr chain = x;
  for (int depth = 0; depth < 100'000; ++depth) {
    chain = mapped(add, {converted(chain, i32), constant(i32, depth)});
  }
  CHECK(topological_order(simplify({"f", {x}, {chain}}).outputs).size() == 200'001);
}

TEST_CASE("same_graph sees names, attributes and the order of arguments") {
  const auto difference = [](const char* first, bool swapped) {
    const NodePtr x = input(f32, {4}, first);
    const NodePtr y = input(f32, {4}, "y");
    return Graph{"f", {x, y}, {mapped(subtract, {swapped ? y : x, swapped ? x : y})}};
  };
  CHECK(same_graph(difference("x", false), difference("x", false)));
  CHECK_FALSE(same_graph(difference("x", false), difference("z", false)));
  CHECK_FALSE(same_graph(difference("x", false), difference("x", true)));
}

}  // namespace
}  // namespace kiln::ir
