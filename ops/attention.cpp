// Attention. Scale, masks and the user's functions are ordinary nodes over the matrix of scores,
// which the Attention primitive keeps inside its kernel.
#include "kiln/attention.hpp"

#include <algorithm>
#include <numeric>
#include <unordered_set>

#include "ir/attention.hpp"
#include "kiln/ops.hpp"
#include "ops/call.hpp"
#include "ops/nodes.hpp"
#include "ops/number.hpp"
#include "ops/promotion.hpp"
#include "ops/shapes.hpp"

namespace kiln {

using namespace ops;
using ir::Index;
using ir::Indices;

namespace {

Indices leading_shape(const Expr& x) {
  return {shape_of(x).begin(), shape_of(x).end() - 2};
}

Indices with_matrix(Indices batch, const Index& rows, const Index& columns) {
  batch.insert(batch.end(), {rows, columns});
  return batch;
}

const Index& sequence_of(const Expr& x) {
  return shape_of(x)[x.rank() - 2];
}

// `x`, keys or values, with each head repeated for the heads of `q` that it serves.
Expr with_heads_of(const Expr& x, const Expr& q) {
  if (x.rank() < 3 || q.rank() < 3) {
    return x;
  }
  const int axis = x.rank() - 3;
  const Index& own = shape_of(x)[axis];
  const Index& wanted = shape_of(q)[q.rank() - 3];
  if (is_single(own) || is_single(wanted) || may_match(own, wanted)) {
    return x;
  }
  if (own == 0 || (own.constant() && floor_mod(wanted, own).constant().value_or(0) != 0)) {
    reject(ErrorKind::shape, "the {} heads of the queries are not a multiple of the keys' {}",
           wanted.to_string(), own.to_string());
  }
  Indices grouped = shape_of(x);
  grouped.insert(grouped.begin() + axis + 1, 1);
  const Expr repeated =
      stretched(reshaped(x, grouped), resized(grouped, axis + 1, floor_div(wanted, own)));
  return reshaped(repeated, resized(shape_of(x), axis, wanted));
}

Expr with_batch(const Expr& x, const Indices& batch) {
  return stretched(x, with_matrix(batch, sequence_of(x), shape_of(x).back()));
}

Expr products_of(const Expr& q, const Expr& k) {
  std::vector<int> order(k.rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[k.rank() - 1], order[k.rank() - 2]);
  const Indices batch = leading_shape(q);
  const Expr turned = make(ir::Transpose{order}, k.dtype(),
                           with_matrix(batch, shape_of(k).back(), sequence_of(k)), {k});
  return make(ir::MatMul{}, working_dtype(q.dtype()),
              with_matrix(batch, sequence_of(q), sequence_of(k)), {q, turned});
}

/// Where each score is, as tensors that broadcast against the scores.
struct ScorePositions {
  Expr batch;
  Expr head;
  Expr query;
  Expr key;
};

ScorePositions positions_in(const Indices& shape) {
  const int rank = static_cast<int>(shape.size());
  const auto counting = [&](int first, int last) {
    Indices sizes(rank, 1);
    for (int axis = std::max(first, 0); axis <= last; ++axis) {
      sizes[axis] = shape[axis];
    }
    return reshaped(iota(ir::product(sizes)), sizes);
  };
  // A lone leading axis may be meant as either, so it is both.
  return {counting(0, std::max(rank - 4, rank == 3 ? 0 : -1)), counting(rank - 3, rank - 3),
          counting(rank - 2, rank - 2), counting(rank - 1, rank - 1)};
}

Expr scale_of(const AttentionOptions& options, const Index& head_size, DType dtype) {
  if (!options.scale) {
    return cast(1.0 / sqrt(number(max(head_size, 1))), dtype);
  }
  if (options.scale->rank() != 0) {
    reject(ErrorKind::shape, "the scale must be one value, not {}",
           ir::type_of(*Access::node(*options.scale)));
  }
  return cast(*options.scale, dtype);
}

// The lengths in the shape `batch`. Looking each up among those allowed makes any other a fault.
Expr lengths_of(const AttentionOptions& options, const Indices& batch, const Index& keys) {
  if (!options.kv_lengths) {
    return cast(number(keys), i64);
  }
  const Expr& given = *options.kv_lengths;
  if (!is_integer(given.dtype()) || given.rank() > std::ssize(batch)) {
    reject(is_integer(given.dtype()) ? ErrorKind::shape : ErrorKind::dtype,
           "kv_lengths must be integers for the leading axes of {}, not {}", ir::to_string(batch),
           ir::type_of(*Access::node(given)));
  }
  Indices shape = shape_of(given);
  shape.resize(batch.size(), 1);
  const Expr flat = flattened(cast(given, i64));
  const Expr checked = make(ir::Gather{0, false}, i64, shape_of(flat), {iota(keys + 1), flat});
  return stretched(reshaped(checked, shape), batch);
}

void require_elementwise(const Expr& product, const Expr& scores) {
  const std::vector<ir::NodePtr> steps =
      ir::score_steps(Access::node(product), Access::node(scores));
  if (std::ssize(steps) > ir::kMaxScoreSteps) {
    reject(ErrorKind::argument, "score_fn has more than {} operations", ir::kMaxScoreSteps);
  }
  std::unordered_set<ir::NodePtr> followers(steps.begin(), steps.end());
  followers.insert(Access::node(product));
  const auto follows = [&](const ir::NodePtr& node) { return followers.contains(node); };
  for (const ir::NodePtr& node : ir::topological_order(std::span(&Access::node(scores), 1))) {
    if (!follows(node) && std::ranges::any_of(node->operands, follows)) {
      reject(ErrorKind::argument,
             "score_fn must work element by element, but has a {} of the scores",
             ir::name_of(*node));
    }
  }
}

Expr scores_of(const Expr& product, const Index& head_size, const AttentionOptions& options) {
  const Indices& shape = shape_of(product);
  const DType dtype = product.dtype();
  Expr scores = product * scale_of(options, head_size, dtype);
  if (options.score_fn) {
    const auto [batch, head, query, key] = positions_in(shape);
    scores = stretched(cast(options.score_fn(scores, batch, head, query, key), dtype), shape);
  }
  if (options.mask && options.mask->dtype() != boolean) {
    if (!is_float(options.mask->dtype())) {
      reject(ErrorKind::dtype, "the mask must be bool or a float, not {}",
             dtype_name(options.mask->dtype()));
    }
    scores = scores + cast(stretched(*options.mask, shape), dtype);
  }
  if (options.score_fn) {
    require_elementwise(product, scores);
  }
  return scores;
}

Expr mask_of(const Indices& shape, const Expr& lengths, const AttentionOptions& options) {
  const auto [batch, head, query, key] = positions_in(shape);
  std::vector<Expr> conditions;
  if (options.causal) {
    const Expr keys =
        lengths.rank() == 0 ? lengths : reshaped(lengths, with_matrix(shape_of(lengths), 1, 1));
    conditions.push_back(key <= query + (keys - number(shape[shape.size() - 2])));
  }
  if (options.mask_fn) {
    conditions.push_back(options.mask_fn(batch, head, query, key));
    if (conditions.back().dtype() != boolean) {
      reject(ErrorKind::dtype, "mask_fn must give bool, not {}",
             dtype_name(conditions.back().dtype()));
    }
  }
  if (options.mask && options.mask->dtype() == boolean) {
    conditions.push_back(*options.mask);
  }
  std::optional<Expr> all;
  for (const Expr& condition : conditions) {
    const Expr everywhere = stretched(cast(condition, boolean), shape);
    all = all ? *all & everywhere : everywhere;
  }
  return all ? *all : constant({boolean, 1});
}

}  // namespace

Expr attention(const Operand& q, const Operand& k, const Operand& v,
               const AttentionOptions& options) {
  const Call call("attention", q, k, v, options.mask);
  if (q.rank() < 2 || k.rank() < 2 || v.rank() < 2) {
    reject(ErrorKind::shape, "q, k and v each need the axes [..., sequence, head]");
  }
  const DType dtype = common_dtype({q, k, v});
  if (!is_float(dtype) || dtype_bits(dtype) < 16) {
    reject(ErrorKind::dtype, "it is defined on f16, bf16, f32 and f64, not {}", dtype_name(dtype));
  }
  const Index& head_size = shape_of(q).back();
  if (!may_match(head_size, shape_of(k).back())) {
    reject(ErrorKind::shape, "the head sizes of q and k differ");
  }
  if (!may_match(sequence_of(k), sequence_of(v))) {
    reject(ErrorKind::shape, "the lengths of k and v differ");
  }
  const Expr keys =
      with_heads_of(cast(matched(k, resized(shape_of(k), k.rank() - 1, head_size)), dtype), q);
  const Expr values =
      with_heads_of(cast(matched(v, resized(shape_of(v), v.rank() - 2, sequence_of(k))), dtype), q);
  const Indices batch = broadcast_shapes(
      leading_shape(q), broadcast_shapes(leading_shape(keys), leading_shape(values)));

  const Expr product = products_of(with_batch(cast(q, dtype), batch), with_batch(keys, batch));
  const Expr scores = scores_of(product, head_size, options);
  const Expr lengths = lengths_of(options, batch, sequence_of(k));
  const Expr mask = mask_of(shape_of(product), lengths, options);
  return make(ir::Attention{}, dtype, with_matrix(batch, sequence_of(q), shape_of(v).back()),
              {product, scores, mask, lengths, with_batch(values, batch)});
}

}  // namespace kiln
