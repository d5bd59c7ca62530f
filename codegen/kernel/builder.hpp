#pragma once

#include <functional>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "base/fault.hpp"
#include "base/scalar.hpp"
#include "codegen/kernel/kernel.hpp"

namespace kiln::codegen {

/// Appends instructions to a kernel. Asking twice for the same pure value gives the same Value,
/// loads from buffers that were declared read-only included. Where scalars and vectors are mixed,
/// the scalars are splatted. An empty Value as a mask means "always".
class Builder {
 public:
  explicit Builder(std::string name);

  /// Takes up a finished kernel, for `rebuild`.
  explicit Builder(Kernel kernel);

  /// Takes up the instructions in `body` again, in order. What `before` appends comes ahead of the
  /// instruction that it is given. If it returns a condition, that statement runs only where it
  /// holds.
  void rebuild(const std::vector<Value>& body, const std::function<Value(Value)>& before);

  /// Drops what nothing uses, and verifies. Parameters and buffers all stay.
  Kernel finish() &&;

  /// For the name and the launch bounds.
  Kernel& kernel() { return kernel_; }

  Type type_of(Value value) const { return kernel_[value].type; }
  DType dtype_of(Value value) const { return type_of(value).dtype; }
  int lanes_of(Value value) const { return type_of(value).lanes; }

  /// The value, if it is a constant or a splat of one.
  std::optional<Scalar> constant_of(Value value) const;

  /// Each of these three adds a parameter.
  int global_buffer(DType dtype, bool written);
  Value scalar_parameter(DType dtype);
  Value tensor_map_parameter();
  int shared_buffer(DType dtype, std::int64_t size);

  Value constant(Scalar value);
  Value integer(DType dtype, std::int64_t value);
  Value real(DType dtype, double value);
  Value block_index();
  Value thread_index();

  /// An `element` instruction as it stands, with the limits that kernel.hpp states.
  /// `emit_element` in element.hpp gives an operation its full meaning.
  Value element(ir::ElementOp op, std::vector<Value> operands);
  Value cast(Value value, DType dtype);
  Value bitcast(Value value, DType dtype);

  Value add(Value a, Value b) { return element(ir::ElementOp::add, {a, b}); }
  Value subtract(Value a, Value b) { return element(ir::ElementOp::subtract, {a, b}); }
  Value multiply(Value a, Value b) { return element(ir::ElementOp::multiply, {a, b}); }
  Value less(Value a, Value b) { return element(ir::ElementOp::less, {a, b}); }
  Value equal(Value a, Value b) { return element(ir::ElementOp::equal, {a, b}); }
  Value where(Value condition, Value a, Value b);

  /// `op` on `a` and an integer or float constant of its dtype.
  Value with_integer(ir::ElementOp op, Value a, std::int64_t b);
  Value with_real(ir::ElementOp op, Value a, double b);

  /// The conjunction of two masks.
  Value both(Value a, Value b);

  /// Whether any lane of `condition` is true.
  Value any_lane(Value condition);
  /// `value` in the first lane in which `condition` is true, or else in the last.
  Value first_where(Value condition, Value value);

  /// Does nothing to a value that has `lanes` already.
  Value splat(Value value, int lanes);
  Value compose(std::span<const Value> lanes);
  Value pick(std::vector<Value> sources, std::vector<int> selection);
  /// Any lane of a scalar is the scalar.
  Value lane(Value value, int lane);
  Value opaque(Value value);

  /// An `alignment` of 0 means that of one element.
  Value load(int buffer, Value offset, int lanes = 1, Value mask = {}, int alignment = 0);
  void store(int buffer, Value offset, Value value, Value mask = {}, int alignment = 0);
  void store_past_caches(int buffer, Value offset, Value value);
  void prefetch(int buffer, Value offset);
  void atomic_add(int buffer, Value offset, Value value, Value mask = {});

  Value variable(Value initial);
  Value read(Value variable);
  void assign(Value variable, Value value);

  void loop(Value begin, Value end, Value step, const std::function<void(Value)>& body);
  void branch(Value condition, const std::function<void()>& body);

  /// Whether `value` may be used here, which it may not once its loop or branch has ended.
  bool in_scope(Value value) const;

  void barrier();
  Value shuffle(Value value, Value lane);
  void cluster_arrive(bool ordered);
  void cluster_wait();
  void cluster_store(int buffer, Value offset, Value value, Value block);
  void fault(int record, FaultCode code, Value value, Value limit, std::string operations = {},
             Value which = {});

  Value foreign_value(DType dtype, std::string text, std::vector<Value> operands = {});
  void foreign_statement(std::string text, std::vector<Value> operands);
  Value address(int buffer);
  Value hook(std::string parameters, const std::function<void()>& body);

 private:
  Value innermost() const { return open_.empty() ? Value() : open_.back(); }
  Value create(Instruction instruction, Value owner);
  Value place(Value value);
  Value append(Instruction instruction);
  Value append_pure(Instruction instruction);
  Value fill_body(Instruction instruction, const std::function<void(Value)>& body);
  std::optional<Instruction> access(Opcode opcode, int buffer, Type type,
                                    std::vector<Value> operands, Value mask, int alignment);

  Value unsplat(Value value) const;
  Value fold(ir::ElementOp op, DType dtype, std::span<const Value> operands);
  Value make_element(ir::ElementOp op, DType dtype, std::vector<Value> operands);

  Kernel kernel_;
  std::vector<Value> open_;    ///< The loops and branches being filled, outermost first.
  std::vector<Value> owners_;  ///< By Value::id: the loop or branch that holds it, if any.
  std::unordered_multimap<std::size_t, Value> pure_;
};

}  // namespace kiln::codegen
