#include "ir/verify.hpp"

#include <doctest/doctest.h>

#include <algorithm>

#include "kiln/error.hpp"
#include "tests/graph/nodes.hpp"

namespace kiln::ir {
namespace {

using enum ElementOp;

void check_refused(const NodePtr& node, const char* reason) {
  CHECK_THROWS_WITH_AS(verify(*node), doctest::Contains(reason), Error);
}

TEST_CASE("leaves") {
  check_refused(input(f32, {-1}), "negative");
  check_refused(input(f32, {Index::symbol("N") + 1}), "a number or a name");
  check_refused(input(f32, Indices(17, 1)), "too many axes");
  check_refused(make_node(Constant{{i8, 256}}, i8, {}), "too wide");
  check_refused(make_node(Constant{{f32, 0}}, f16, {}), "another dtype");
  check_refused(make_node(DimValue{Index::variable(4)}, i64, {}), "variable");
  check_refused(make_node(Iota{}, i32, {4}), "i64");
}

TEST_CASE("elementwise operations") {
  const NodePtr x = input(f32, {4, 6});
  CHECK_NOTHROW(verify(*mapped(add, {x, constant(f32, 1)})));
  check_refused(mapped(add, {x, input(f32, {6})}),
                "add(f32[4, 6], f32[6]) -> f32[4, 6]: each operand");
  check_refused(mapped(add, {x}), "number of operands");
  check_refused(mapped(add, {x, constant(f16, 1)}), "dtypes differ");
  check_refused(mapped(bit_and, {x, x}), "not defined");
  check_refused(mapped(less, {x, x}), "result's dtype");
  check_refused(mapped(where, {x, x, x}), "must be bool");
  check_refused(converted(x, i64, bitcast), "same width");
}

TEST_CASE("views stay in range") {
  const NodePtr x = input(f32, {4, 6});
  CHECK_NOTHROW(verify(*derived(Slice{{3, 1}, {-1, 2}}, {4, 3}, {x})));
  CHECK_NOTHROW(verify(*derived(Slice{{9, 0}, {1, 1}}, {0, 6}, {x})));
  CHECK_NOTHROW(verify(*derived(Window{1, 1, 2}, {4, 2, 3}, {x})));
  check_refused(derived(Slice{{2, 0}, {-1, 1}}, {4, 6}, {x}), "before the start");
  check_refused(derived(Slice{{0, 2}, {1, 2}}, {4, 3}, {x}), "past the end");
  check_refused(derived(Slice{{0}, {1}}, {4, 6}, {x}), "each axis");
  check_refused(derived(Window{1, 2, 2}, {4, 2, 3}, {x}), "past the end");
  check_refused(derived(Reshape{}, {5, 5}, {x}), "does not fill");
  check_refused(derived(Transpose{{0, 0}}, {4, 4}, {x}), "named once");
  check_refused(derived(Transpose{{1, 0}}, {4, 6}, {x}), "shape is wrong");
  check_refused(derived(Broadcast{}, {8, 6}, {x}), "size 1");
}

TEST_CASE("operations along an axis") {
  const NodePtr x = input(f32, {4, 6});
  const NodePtr half = input(f16, {4, 6});
  const NodePtr indices = input(i32, {4, 6});
  const NodePtr start = constant(i64, 0);
  check_refused(derived(Concat{0}, {9, 6}, {x, x}), "add up");
  check_refused(derived(Concat{2}, {4, 6}, {x}), "axis is out of range");
  check_refused(derived(Reduce{ReduceOp::sum, {1}}, {4}, {x}), "must stay");
  check_refused(derived(Reduce{ReduceOp::sum, {1, 0}}, {1, 1}, {x}), "ascend");
  check_refused(derived(Reduce{ReduceOp::sum, {1}}, {4, 1}, {half}), "widened");
  check_refused(derived(Reduce{ReduceOp::any, {1}}, {4, 1}, {x}), "bool");
  check_refused(derived(Reduce{ReduceOp::argmax, {1}}, {4, 1}, {x}), "result's dtype");
  check_refused(derived(Reduce{ReduceOp::max, {0}}, {1}, {input(f32, {0})}), "empty axis");
  check_refused(derived(Scan{ReduceOp::argmax, 0}, {4, 6}, {x}), "only sum");
  check_refused(derived(Gather{0}, {4, 6}, {x, x}), "i32 or i64");
  check_refused(derived(Gather{0}, {4, 5}, {x, input(i32, {4, 5})}), "other axes");
  check_refused(derived(ScatterAdd{0}, {4, 6}, {half, indices, half}), "32 bits");
  check_refused(derived(UpdateSlice{}, {4, 6}, {x, input(f32, {5, 1}), start, start}), "larger");
  check_refused(derived(UpdateSlice{}, {4, 6}, {x, x, start, constant(i32, 0)}), "must be i64");
  check_refused(make_node(ArgSort{1}, i64, {4, 7}, {x}), "more positions");
}

TEST_CASE("inputs and dimensions must be declared") {
  const NodePtr x = input(f32, {4});
  CHECK_THROWS_WITH_AS(verify(Graph{"f", {}, {x}}), doctest::Contains("'x' is used"), Error);
  CHECK_THROWS_AS(verify(Graph{"f", {x, x}, {x}}), Error);
  const NodePtr size = make_node(DimValue{Index::symbol("N")}, i64, {});
  CHECK_THROWS_WITH_AS(verify(Graph{"f", {x}, {size}}), doctest::Contains("dimension N"), Error);
}

TEST_CASE("what depends on a named dimension becomes a requirement") {
  const Index n = Index::symbol("N");
  const NodePtr x = input(f32, {n});
  const auto allowed_sizes = [&](const NodePtr& output) {
    const Graph graph{"f", {x}, {output}};
    verify(graph);
    std::string sizes;
    for (int size = 0; size < 9; ++size) {
      const auto holds = [&](const Requirement& requirement) {
        return evaluate(requirement.non_negative, [&](const Atom&) { return size; }) >= 0;
      };
      sizes += std::ranges::all_of(requirements(graph), holds) ? std::to_string(size) : "";
    }
    return sizes;
  };
  const NodePtr largest = derived(Reduce{ReduceOp::max, {0}}, {1}, {x});
  CHECK(allowed_sizes(largest) == "12345678");
  CHECK(allowed_sizes(derived(Reshape{}, {floor_div(n, 4), 4}, {x})) == "048");
  CHECK(allowed_sizes(derived(Slice{{2}, {2}}, {3}, {x})) == "78");
  CHECK(allowed_sizes(derived(Slice{{2}, {1}}, {n - 2}, {x})) == "2345678");
  CHECK(allowed_sizes(derived(Slice{{2}, {1}}, {max(n - 2, 0)}, {x})) == "012345678");
  CHECK(allowed_sizes(derived(Window{0, 2, 1}, {2, 3}, {x})) == "5678");
  CHECK(allowed_sizes(derived(UpdateSlice{}, {n},
                              {x, derived(Broadcast{}, {6}, {largest}), constant(i64, 0)})) ==
        "678");

  const NodePtr smallest = derived(Reduce{ReduceOp::min, {0}}, {1}, {x});
  CHECK(requirements({"f", {x}, {largest, smallest}}).size() == 1);
  CHECK(requirements({"f", {x}, {derived(Slice{{n - 1}, {-1}}, {n}, {x})}}).empty());
}

}  // namespace
}  // namespace kiln::ir
