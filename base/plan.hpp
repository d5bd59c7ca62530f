// A plan is one variant of a program as plain data: which calls it serves, and what to launch for
// them. Running it needs neither the IR nor the code generator. Bundles store plans, so a new field
// here needs a line in jit/bundle/schema.hpp.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/formula.hpp"
#include "base/layout.hpp"
#include "kiln/dtype.hpp"

namespace kiln::plan {

inline constexpr int kVersion = 1;

/// A number that is read from a call's arguments. Formulas refer to symbols by position.
struct Symbol {
  std::string name;
  int argument = 0;
  int axis = 0;
  bool is_stride = false;
};

/// The plan serves a call only if `min <= value <= max`.
struct Guard {
  Formula value;
  std::int64_t min = 0;
  std::int64_t max = 0;
};

struct Argument {
  std::string name;
  DType dtype = f32;
  std::vector<Formula> shape;
  Layout layout;
  bool by_value = false;  ///< A host number rather than a tensor.
};

/// Results are dense and row-major.
struct Result {
  DType dtype = f32;
  std::vector<Formula> shape;
  bool aligned = true;
  std::optional<int> in_place;  ///< The argument whose buffer it takes.
};

/// One parameter of a kernel, and where its value comes from.
struct Parameter {
  enum class Source : std::uint8_t {
    argument,      ///< The address of argument `number`, or its value if it is passed by value.
    result,        ///< The address of result `number`.
    temporary,     ///< The workspace's address plus `formula` bytes.
    formula,       ///< The low `bytes` bytes of `formula`.
    fault_record,  ///< The address of the stream's FaultRecord.
    converted,     ///< The value of by-value argument `number`, cast to `dtype`.
  };

  Source source = Source::formula;
  int number = 0;
  Formula formula;
  int offset = 0;  ///< In the argument block.
  int bytes = 8;
  DType dtype = i64;
};

/// How to make a parameter that describes a tensor to Hopper's copy engine. Axes run from the
/// innermost, which is contiguous. A box lands in shared memory with the 128-byte swizzle, and what
/// lies outside the tensor reads as 0.
struct TensorMap {
  static constexpr int kRank = 4;
  static constexpr int kBytes = 128;

  Parameter base;  ///< Gives the address to start from, and the map's place in the argument block.
  Formula start;   ///< In bytes from there.
  int element_bytes = 1;
  std::array<Formula, kRank> sizes;
  std::array<Formula, kRank - 1> strides;  ///< In bytes, of all axes but the innermost.
  std::array<int, kRank> box = {1, 1, 1, 1};
  std::array<int, kRank> gaps = {};  ///< The elements left out after each of the box's.
};

/// What a launch does, for the profiler. Running a plan never reads it.
struct Work {
  /// A tensor that the kernel reads, or writes.
  struct Traffic {
    Parameter::Source source = Parameter::Source::temporary;
    int number = 0;  ///< Of the argument, the result or the temporary.
    bool written = false;
    Formula bytes;  ///< With each element counted once.
  };

  std::string computes;  ///< The source operations: "add, sum x2 -> f32[N]".
  std::string schedule;
  std::vector<Traffic> traffic;
  /// Arithmetic, where a multiply-add is two. Of launches that share a job, one has all of it.
  Formula operations;
  std::optional<DType> multiplies;  ///< The operands' dtype, if that is mostly matrix products.
};

/// The shape of a custom kernel's launch, in full.
struct CustomShape {
  std::array<Formula, 3> blocks;
  std::array<Formula, 3> threads;
  Formula shared_bytes;
};

/// A launch, in one dimension unless it is custom. It is skipped when `blocks` is 0.
struct Launch {
  int kernel = 0;  ///< Its place among the plan's binaries.
  Formula blocks;
  Formula threads;
  int cluster = 1;
  int dynamic_shared_bytes = 0;
  bool starts_early = false;  ///< The kernel itself waits for the one before it.
  std::vector<Parameter> parameters;
  std::vector<TensorMap> tensor_maps;
  int argument_bytes = 0;
  std::optional<CustomShape> custom;  ///< `blocks` and `threads` are then its products.
  Work work;
};

struct Plan {
  int version = kVersion;
  std::vector<Symbol> symbols;
  std::vector<Argument> arguments;
  std::vector<Result> results;
  std::vector<Guard> guards;
  Formula workspace_bytes;  ///< Holds every temporary; aligned to 256 bytes.
  std::vector<Launch> launches;
};

}  // namespace kiln::plan
