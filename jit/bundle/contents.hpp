// What a bundle holds, as plain data. A "part" is the number of one of the file's parts, so that a
// call unpacks only its own target's table, its own plan and its own binaries.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/plan.hpp"
#include "cache/key.hpp"
#include "jit/custom/parameter.hpp"
#include "kiln/kernel.hpp"

namespace kiln::bundle {

/// How a bundle knows a text again.
inline std::string digest_of(std::string_view text) {
  return cache::Key::of({&text, 1}).hex();
}

struct StoredBinary {
  std::string entry;
  int code_part = 0;
  int portable_part = 0;
};

/// A plan without its guards, which are in its Variant.
struct StoredPlan {
  plan::Plan plan;
  std::vector<StoredBinary> kernels;
};

struct Variant {
  std::vector<int> guards;  ///< Places among its family's.
  int plan_part = 0;
  bool any_size = false;  ///< It assumes nothing of sizes, and is slower for that.
  bool tuned = false;
};

/// The variants for calls that are alike but for their sizes. The first that serves a call is used.
struct Family {
  struct Argument {
    Layout layout;
    bool by_value = false;
    friend bool operator==(const Argument&, const Argument&) = default;
  };

  struct Result {
    bool aligned = true;
    std::optional<int> in_place;
    friend bool operator==(const Result&, const Result&) = default;
  };

  std::vector<Argument> arguments;
  std::vector<Result> results;
  bool any_layout = false;  ///< It serves all strides and addresses.
  std::vector<plan::Symbol> symbols;
  /// Hundreds of variants may have only dozens of guards, and a first call must read them all.
  std::vector<plan::Guard> guards;
  std::vector<Variant> variants;

  bool serves(const Variant& variant, std::span<const std::int64_t> values) const {
    return std::ranges::all_of(variant.guards, [&](int number) {
      const std::int64_t value = guards[number].value.evaluate(values);
      return guards[number].min <= value && value <= guards[number].max;
    });
  }
};

/// Something for one target.
struct TargetPart {
  std::string target;  ///< "sm_90a", "cpu:x86-64-v3" or "emu:gfx90a".
  int part = 0;
};

struct StoredFunction {
  /// A parameter or a result. Its formulas are of the function's dimensions.
  struct Tensor {
    std::string name;
    DType dtype = f32;
    std::vector<Formula> shape;
  };

  struct Dimension {
    std::string name;
    std::optional<std::int64_t> min;
    std::optional<std::int64_t> max;
  };

  struct Requirement {
    Formula non_negative;
    std::string message;
  };

  std::string name;
  std::string graph_digest;
  std::string text_digest;  ///< Of its source, which holds when a later Kiln builds another graph.
  bool fast_math = false;
  bool fuse = true;
  std::vector<Dimension> dimensions;
  std::vector<Tensor> parameters;
  std::vector<Tensor> results;
  std::vector<Requirement> requirements;
  std::vector<TargetPart> targets;  ///< Each a list of families.
};

/// A custom kernel for one target.
struct StoredImage {
  struct Variable {
    std::string name;
    std::string symbol;
  };

  std::string source_digest;
  StoredBinary binary;
  std::vector<KernelParameter> parameters;
  std::vector<Variable> variables;
};

struct StoredKernel {
  std::string name;
  std::vector<TargetPart> targets;  ///< Each a StoredImage. That for the CPU is the emulator's.
};

struct Index {
  std::vector<std::string> targets;
  std::vector<StoredFunction> functions;
  std::vector<StoredKernel> kernels;
};

}  // namespace kiln::bundle
