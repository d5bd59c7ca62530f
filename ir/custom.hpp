// What the graph IR knows of code that users write.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/target.hpp"
#include "ir/graph.hpp"
#include "ir/verify.hpp"
#include "kiln/checks.hpp"

namespace kiln::ir {

/// The instructions that a user's scalar function is taken to cost: about those of a `tanh`.
inline constexpr int kScalarCallCost = 24;

struct ScalarSource {
  std::string name;  ///< An identifier, of a function that `text` defines.
  std::string text;
  std::string file;  ///< What messages call the text.

  friend bool operator==(const ScalarSource&, const ScalarSource&) = default;
};

/// One value in the argument block of a custom kernel.
struct CustomField {
  enum class Kind : std::uint8_t {
    read,          ///< The address of the elements of `value`.
    private_copy,  ///< Likewise, of a copy that the kernel may change.
    result,        ///< The address of result `number`.
    converted,     ///< `value`, which is an argument of the program, as a number of `dtype`.
    index,         ///< The low bytes of `index`.
    fault_record,  ///< The address of the stream's FaultRecord.
  };

  Kind kind = Kind::index;
  NodePtr value;
  int number = 0;
  Index index;
  DType dtype = u64;
  int offset = 0;
};

/// A custom kernel as compiled for one target, and how one CustomCall fills its parameters.
struct CustomBuild {
  std::string entry;
  std::string text;  ///< Equal only if the binaries are.
  std::shared_ptr<const void> binary;
  std::vector<CustomField> fields;
  int argument_bytes = 0;
  std::vector<Requirement> requirements;
};

/// A kernel of the user's. Only a compiler can tell what it takes, so `jit/` implements this.
class CustomKernel {
 public:
  virtual ~CustomKernel() = default;

  virtual const std::string& name() const = 0;
  /// A hash of its source, headers and options.
  virtual const std::string& identity() const = 0;
  /// Throws, naming the parameter, unless the arguments of `call` fit the kernel.
  virtual CustomBuild build(const Node& call, const Target& target, const Checks& checks) const = 0;
};

struct CustomLaunch {
  struct Result {
    DType dtype = f32;
    Indices shape;
    std::optional<int> initial;  ///< The operand that it is a copy of when the kernel starts.
    friend bool operator==(const Result&, const Result&) = default;
  };

  /// What one parameter is given.
  struct Argument {
    enum class Kind : std::uint8_t { operand, result, bytes };

    Kind kind = Kind::operand;
    int number = 0;
    std::string bytes;
    friend bool operator==(const Argument&, const Argument&) = default;
  };

  std::shared_ptr<const CustomKernel> kernel;
  std::vector<Argument> arguments;
  std::vector<Result> results;
  std::array<Index, 3> blocks = {1, 1, 1};
  std::array<Index, 3> threads = {1, 1, 1};
  Index shared_bytes;

  /// Every size above.
  Indices sizes() const;
};

/// All that tells these nodes from others of their primitive, but for sizes, on one line.
std::string fingerprint_of(const ScalarCall& call);
std::string fingerprint_of(const CustomCall& call);

}  // namespace kiln::ir
