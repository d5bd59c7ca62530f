#pragma once

#include <functional>
#include <string>
#include <unordered_map>
#include <vector>

#include "codegen/body/body.hpp"
#include "codegen/kernel/builder.hpp"
#include "codegen/program/program_builder.hpp"
#include "codegen/schedule/index_emitter.hpp"

namespace kiln::codegen {

/// One kernel in the making: its builder, its parameters, and accesses to the plan's tensors.
class KernelWriter {
 public:
  /// The kernel may write the body's stores and the `scratch` tensors. Its indices are 32-bit if
  /// the body's sizes and the spans of all these tensors allow.
  KernelWriter(ProgramBuilder& program, const Body& body, std::string_view name,
               std::span<const int> scratch = {});
  KernelWriter(const KernelWriter&) = delete;
  KernelWriter& operator=(const KernelWriter&) = delete;

  ProgramBuilder& program() { return program_; }
  Assumptions& assumptions() { return program_.assumptions(); }
  const Target& target() const { return program_.target(); }
  const Body& body() const { return body_; }
  Builder& builder() { return builder_; }
  IndexEmitter& indices() { return indices_; }

  /// These have the lanes of `offset`, and use the widest accesses that it allows.
  Value load(int tensor, const ir::Index& offset, Value mask = {});
  void store(int tensor, const ir::Index& offset, Value value, Value mask = {});
  void accumulate(int tensor, const ir::Index& offset, Value value, Value mask = {});

  /// From now on, whole vectors go to `tensor` past the caches if `uniform >= 0` at the launch.
  void bypass_caches(int tensor, const ir::Index& uniform) { bypasses_[tensor] = uniform; }

  /// Elements of a packed i4 tensor, eight to a u32. Empty unless they are whole words, on a GPU.
  Value load_i4_words(int tensor, const ir::Index& offset, Value mask);
  /// The same with one logical and one float instruction each, where a conversion takes several.
  Value load_i4_as_f32(int tensor, const ir::Index& offset, Value mask);

  /// The kernel's buffer for a tensor, for accesses that the ones above can't express.
  int buffer(int tensor);
  Value tensor_map(int tensor, TensorMap map);

  /// Whether any lane of `condition` is true.
  Value any_lane(Value condition) { return builder_.any_lane(condition); }

  Value argument(int number, DType dtype);
  void fault(FaultCode code, Value value, Value limit, std::string operation = {});

  /// For a template that reads `tensor` through a pointer. Where bounds are checked, it reports a
  /// fault unless the element at `offset` exists, and gives whether it does. Otherwise it is empty.
  Value check_reach(int tensor, const ir::Index& offset);

  /// Runs `body` for `counter` from `begin` in steps of `step` while it is below `end`.
  void loop(const ir::Index& begin, const ir::Index& end, const ir::Index& step,
            const std::function<void(const ir::Index& counter)>& body);

  /// Where it can, a kernel starts while the one before it is finishing, and its first act is to
  /// wait for that one. This says that its template will, after a prologue.
  void will_await_predecessor() { awaits_predecessor_ = true; }
  /// Forgoes that. Blocks that start early go wherever there is room first, so a few long ones may
  /// crowd onto some multiprocessors and leave the others idle.
  void start_late() { starts_late_ = true; }

  /// Emits `block_body`, which gets the block's number, and adds the launch to the plan. Where the
  /// device can't start so many blocks, fewer take turns. `threads` is 1 on the CPU.
  /// It is a writer's last call.
  void launch(const ir::Index& blocks, const ir::Index& threads, std::string schedule,
              const std::function<void(const ir::Index& block)>& block_body);

 private:
  /// The first lane's offset, if the lanes are consecutive elements in that direction.
  std::optional<ir::Index> start_of_run(const ir::Index& offset, int lanes, int direction);
  int alignment_of(int tensor, const ir::Index& start, int lanes);
  Value load_from_windows(int tensor, const ir::Index& offset, int lanes, Value mask);

  ProgramBuilder& program_;
  const Body& body_;
  std::vector<int> written_;
  std::vector<Binding> bindings_;
  Builder builder_;
  IndexEmitter indices_;
  std::unordered_map<int, int> buffers_;
  std::unordered_map<int, int> word_buffers_;
  std::unordered_map<int, Value> arguments_;
  std::unordered_map<int, ir::Index> bypasses_;
  int fault_record_ = -1;
  bool awaits_predecessor_ = false;
  bool starts_late_ = false;
};

}  // namespace kiln::codegen
