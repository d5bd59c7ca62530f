#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "codegen/kernel/kernel.hpp"
#include "codegen/lower.hpp"
#include "codegen/program/assumptions.hpp"
#include "codegen/program/symbols.hpp"

namespace kiln::codegen {

/// Memory that kernels read or write.
struct Tensor {
  plan::Parameter::Source source = plan::Parameter::Source::temporary;
  int number = 0;     ///< Of the argument or result.
  DType dtype = f32;  ///< As the kernel IR holds it.
  /// Its elements if it is dense; else one more than the distance between the two furthest apart.
  ir::Index span;
  bool dense = true;
  bool aligned = true;
  ir::Index lowest;     ///< The offset of its first element in memory, if a stride is negative.
  bool packed = false;  ///< It holds i4. Unless it is dense, the two above count half bytes.
};

/// As plan::TensorMap, but in elements.
struct TensorMap {
  ir::Index start;
  ir::Indices sizes;
  ir::Indices strides;
  std::array<int, plan::TensorMap::kRank> box = {1, 1, 1, 1};
  std::array<int, plan::TensorMap::kRank> gaps = {};
};

/// Where one parameter of a kernel comes from.
struct Binding {
  enum class Kind : std::uint8_t { tensor, by_value, converted, index, fault_record };

  Kind kind = Kind::index;
  int number = 0;  ///< Of the tensor, or of the argument passed by value.
  ir::Index index;
  std::optional<TensorMap> map;  ///< If the tensor is passed as that rather than as a pointer.
};

struct Launch {
  Kernel kernel;
  std::vector<Binding> bindings;  ///< One for each parameter.
  ir::Index blocks;
  ir::Index threads;
  std::string schedule;  ///< For people.
  plan::Work work;
};

/// Collects tensors and launches, and turns them into a plan and its source.
class ProgramBuilder {
 public:
  ProgramBuilder(const Target& target, const LowerOptions& options, bool any_size);

  const Target& target() const { return target_; }
  const LowerOptions& options() const { return options_; }
  Symbols& symbols() { return symbols_; }
  Assumptions& assumptions() { return assumptions_; }

  int add_tensor(Tensor tensor);
  int add_temporary(DType dtype, const ir::Index& size);
  Tensor& tensor(int number) { return tensors_[number]; }

  /// Says, for the explanation, what the following launches compute.
  void describe_next(std::string operations);
  const std::string& operations() const { return operations_; }
  void add_launch(Launch launch);
  /// For a kernel that is not generated. `planned` has its parameters' places.
  void add_launch(Launch launch, plan::Launch planned, KernelSource source);

  /// Runs `schedule` with the emulator as the target, in a program for the CPU.
  void emulate(const std::function<void()>& schedule);

  /// Records a choice, and returns the number of the candidate to take.
  std::size_t choose(Choice choice);

  /// Fills in everything of the plan but its arguments and results.
  Program finish() &&;

 private:
  struct PendingLaunch {
    plan::Launch launch;
    std::vector<Binding> bindings;
  };

  int source_number(KernelSource source);
  void bind(const Binding& binding, const std::vector<ir::Index>& offsets,
            plan::Parameter& parameter) const;
  plan::TensorMap recipe(const TensorMap& map, int tensor, const plan::Parameter& base) const;
  void explain_guards();

  Target target_;
  bool is_emulating_ = false;
  const LowerOptions& options_;
  Symbols symbols_;
  Assumptions assumptions_;
  std::vector<Tensor> tensors_;
  std::vector<PendingLaunch> launches_;
  std::unordered_multimap<std::size_t, int> sources_by_hash_;
  std::string operations_;
  bool operations_counted_ = false;  ///< An earlier launch has the arithmetic of `operations_`.
  Program program_;
};

}  // namespace kiln::codegen
