// Fusion: which nodes share a kernel.
#pragma once

#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "ir/domain.hpp"
#include "ir/graph.hpp"

namespace kiln::ir {

/// Nodes that are computed together, over the iteration space `rows` by `columns`.
struct Group {
  enum class Kind : std::uint8_t {
    map,     ///< No columns.
    reduce,  ///< One or more Reduce members, each over the columns and needed only in its own row.
    scan,    ///< One Scan member, along the columns.
    matmul,  ///< One MatMul member, or two with the same left operand. The rows are their result,
             ///< and the one column is the axis that they sum.
    /// One Attention member. The rows are its result, and the two columns are the keys and the
    /// depth of its product.
    attention,
    sort,    ///< One write, of an ArgSort along the columns.
    update,  ///< One write, of a ScatterAdd or UpdateSlice, over the shape of its updates. An
             ///< earlier group has filled the buffer with its data.
    custom,  ///< One CustomCall, and a write with no position for each of its results that is used.
  };

  /// Stores `value` in the buffer of `into`, once for each point or once for each row.
  struct Write {
    const Node* value;
    const Node* into;
    Indices position;
  };

  Kind kind = Kind::map;
  Axes rows;
  Axes columns;
  std::vector<Write> writes;
  /// The MatMul members or the Attention, and the one position at which they are needed.
  std::vector<const Node*> products;
  Indices product_position;
  /// What it computes. It reads every other node from memory.
  std::unordered_set<const Node*> members;
};

/// "add, sum x2 -> f32[N]": its operations, but for views, and what it writes.
std::string describe(const Group& group);

/// Why a node's value passes through memory.
struct Refusal {
  const Node* node;
  std::string_view reason;
};

struct Fusion {
  std::vector<Group> groups;  ///< In an order in which they can run.
  std::vector<Refusal> refusals;
};

struct FusionRequest {
  struct Output {
    NodePtr node;
    const Node* overwrites = nullptr;  ///< The input whose buffer it takes.
  };

  std::vector<Output> outputs;
  bool fuse = true;
};

/// No node may have more operands than this.
inline constexpr int kMaxOperands = 32;

/// The result points into the request's nodes. Takes time in step with their number.
Fusion fuse(const FusionRequest& request);

}  // namespace kiln::ir
