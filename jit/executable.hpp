// Runs a plan. This is the whole of a warm call, and it knows nothing of the IR.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/plan.hpp"
#include "jit/arguments.hpp"
#include "jit/scratch.hpp"
#include "runtime/device.hpp"
#include "runtime/replayer.hpp"

namespace kiln::detail {

using Kernels = std::vector<std::shared_ptr<runtime::Kernel>>;

struct LoadedPlan {
  plan::Plan plan;
  Kernels kernels;
};

/// A call's arguments as one plan sees them. `Executable::bind` fills it in.
class Binding {
  friend class Executable;

  static constexpr std::size_t kOnStack = 2048;

  Scratch<std::int64_t, kOnStack> memory_;
  std::span<std::int64_t> values_;  ///< Each argument's address, or a number's bits.
  std::span<std::int64_t> symbols_;
};

/// A plan with its kernels loaded on one device.
class Executable {
 public:
  /// `name` is what a profile calls it.
  Executable(plan::Plan plan, Kernels kernels, runtime::Device& device, std::string name = "plan");
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;

  const plan::Plan& plan() const { return plan_; }
  runtime::Device& device() const { return device_; }

  /// Whether the plan serves `arguments`. The functions below need a binding for which it does.
  bool bind(const Arguments& arguments, Binding& binding) const;

  std::vector<TensorType> result_types(const Binding& binding) const;

  /// Whether `results` have the types, alignment and aliasing that the plan was made for. Throws
  /// if they overlap in a way that no plan allows.
  bool writes(const Arguments& arguments, std::span<const Tensor> results,
              const Binding& binding) const;

  void launch(runtime::Stream& stream, std::span<const Tensor> results,
              const Binding& binding) const;

 private:
  /// A formula, evaluated ahead of time if it uses no symbol.
  class Value {
   public:
    explicit Value(const Formula& formula);

    bool is_constant() const { return formula_ == nullptr; }
    std::int64_t operator()(std::span<const std::int64_t> symbols) const {
      return is_constant() ? constant_ : formula_->evaluate(symbols);
    }

   private:
    const Formula* formula_ = nullptr;
    std::int64_t constant_ = 0;
  };

  /// A parameter that may differ from call to call.
  struct Patch {
    const plan::Parameter* parameter;
    Value formula;
  };

  struct ReadyMap {
    const plan::TensorMap* map;
    Patch base;
  };

  struct ReadyLaunch {
    const runtime::Kernel* kernel;
    Value blocks;
    Value threads;
    std::uint32_t cluster;
    std::uint32_t dynamic_shared_bytes;
    bool starts_early;
    const plan::Launch* custom;    ///< Null for a generated kernel.
    runtime::KernelLimits limits;  ///< Of a custom one.
    std::vector<std::byte> block;  ///< The argument block, with its constants written.
    std::vector<Patch> patches;
    std::vector<ReadyMap> maps;
    std::vector<int> parameter_offsets;  ///< If there are maps.
  };

  using Sizes = std::vector<Value>;

  static bool has_sizes(const Shape& shape, const Sizes& sizes, const Binding& binding);
  ReadyLaunch make_ready(const plan::Launch& launch) const;
  /// Adds the launches to `recording`, or if that is null gives them to `stream` one by one.
  void make_launches(runtime::Stream& stream, std::span<const Tensor> results,
                     const Binding& binding, void* workspace, runtime::Recording* recording) const;
  bool bind_argument(const Arguments& arguments, std::size_t index, std::int64_t& value) const;

  plan::Plan plan_;  ///< Values and patches point into it.
  Kernels kernels_;
  runtime::Device& device_;
  std::string name_;
  std::vector<Sizes> argument_sizes_;
  std::vector<Sizes> result_sizes_;
  Value workspace_bytes_;
  std::vector<ReadyLaunch> launches_;
  mutable runtime::Replayer replayer_;
};

}  // namespace kiln::detail
