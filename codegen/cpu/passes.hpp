#pragma once

#include <optional>
#include <vector>

#include "codegen/cpu/nest.hpp"

namespace kiln::codegen::cpu {

/// A costly value that waits for a later pass: on the stack or, if it has no room there, in the
/// `place` of a result that is not due yet.
struct KeptValue {
  int step = kNoStep;
  std::optional<Store> place;
};

/// The most points of a row segment for which the stack keeps a value.
inline constexpr std::int64_t kMostKeptPoints = 16384;

/// What is done in one trip along the columns.
struct Pass {
  std::vector<int> anchors;  ///< The reductions, or the scan, that it computes.
  std::vector<Store> stores;
  std::vector<KeptValue> keeps;
  std::vector<KeptValue> recalls;
  bool prefetches = false;  ///< Whether it asks for the next row, so that memory does not idle.
  int cost = 0;             ///< Roughly the instructions of one point.

  bool is_idle() const { return anchors.empty() && stores.empty(); }
};

/// A pass for each stage of reductions, and a last one that only stores and may be idle. A scan
/// has one pass, which does both.
std::vector<Pass> plan_passes(Assumptions& assumptions, const Body& body, const Nest& nest);

}  // namespace kiln::codegen::cpu
