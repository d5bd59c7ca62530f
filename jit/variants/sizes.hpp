// Listing a program's variants with no call at hand.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "codegen/lower.hpp"
#include "codegen/program/symbols.hpp"
#include "kiln/precompile.hpp"

namespace kiln::detail {

/// A graph's named dimensions, numbered as in each of its plans.
codegen::Symbols dimensions_of(const ir::Graph& graph);

/// Dense, aligned tensors, and numbers for the parameters of rank 0. Named sizes are 1. Throws
/// unless the results in `in_place` can overwrite their arguments.
codegen::Call dense_call(const ir::Graph& graph,
                         std::span<const JitOptions::InPlace> in_place = {});

/// Whether each result that `call` puts in place has an argument of its own, dense and of its type.
bool can_overwrite(const ir::Graph& graph, const codegen::Call& call);

/// Whether `graph` can be lowered for a `call` that was read from a file or a request.
bool is_call_of(const ir::Graph& graph, const codegen::Call& call);

/// Throws unless each is a range of sizes.
void check_ranges(const SizeRanges& ranges);

/// The values of a plan's symbols in a call.
std::vector<std::int64_t> symbol_values(std::span<const plan::Symbol> symbols,
                                        const codegen::Call& call);

/// For each of `dimensions_of(graph)`, its range if it has one, and else its size in `example`.
std::vector<SizeRange> ranges_of(const ir::Graph& graph, const codegen::Call& example,
                                 const SizeRanges& ranges);

/// Makes the variant for a call. The plan that it returns need last only until its next use.
using LowerCall = std::function<const plan::Plan&(const codegen::Call&)>;

/// Lowers for calls like `example` until all sizes in `ranges` that make sense of the graph are
/// served, and says whether that was reached. Other dimensions keep the example's sizes.
bool lower_all_sizes(const ir::Graph& graph, codegen::Call example, const SizeRanges& ranges,
                     const LowerCall& lower);

}  // namespace kiln::detail
