#pragma once

#include <vector>

#include "codegen/body/body.hpp"

namespace kiln::codegen::cpu {

/// A costly value that waits for a later pass in the place of a result that is not due yet.
struct KeptValue {
  int step = kNoStep;
  Store place;
};

/// What is done in one trip along the columns.
struct Pass {
  std::vector<int> anchors;  ///< The reductions, or the scan, that it computes.
  std::vector<Store> stores;
  std::vector<KeptValue> keeps;
  std::vector<KeptValue> recalls;
  int cost = 0;  ///< Roughly the instructions of one point.

  bool is_idle() const { return anchors.empty() && stores.empty(); }
};

/// A pass for each stage of reductions, and a last one that only stores and may be idle. A scan
/// has one pass, which does both.
std::vector<Pass> plan_passes(const Body& body);

}  // namespace kiln::codegen::cpu
