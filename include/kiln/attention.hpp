// Attention that never stores its scores; see docs/attention.md.
#pragma once

#include <functional>
#include <optional>

#include "kiln/export.h"
#include "kiln/expr.hpp"

namespace kiln {

/// These are called once, while tracing, and must work element by element. `score` is the scaled
/// product, in f32. The others are i64 positions, from 0, that broadcast against it.
using ScoreFn = std::function<Expr(Expr score, Expr batch, Expr head, Expr query, Expr key)>;
using MaskFn = std::function<Expr(Expr batch, Expr head, Expr query, Expr key)>;

struct AttentionOptions {
  /// Broadcasts to `[..., queries, keys]`. Bool keeps where it is true; a float is added.
  std::optional<Operand> mask;
  std::optional<Operand> scale;  ///< The default is one over the root of the head size.
  bool causal = false;           ///< The last query is aligned with the last key in use.
  /// Integers for the leading axes: how many keys each uses. The rest may hold anything.
  std::optional<Operand> kv_lengths;
  ScoreFn score_fn;  ///< Changes each score, before any mask.
  MaskFn mask_fn;    ///< Keeps where it is true.
};

/// `softmax(q @ k.T * scale) @ v` over `[..., sequence, head]`. Along axis -3, `k` and `v` may have
/// fewer heads than `q`, each of which serves a run of its heads. A row with no key gives zeros.
KILN_API Expr attention(const Operand& q, const Operand& k, const Operand& v,
                        const AttentionOptions& options = {});

}  // namespace kiln
