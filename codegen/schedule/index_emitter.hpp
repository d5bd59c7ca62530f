#pragma once

#include <unordered_map>
#include <vector>

#include "codegen/kernel/builder.hpp"
#include "codegen/program/program_builder.hpp"

namespace kiln::codegen {

/// Turns an Index into kernel IR. Symbols, and divisions of them, become parameters.
class IndexEmitter {
 public:
  /// `dtype` is i32 or i64. Each new parameter is added to `bindings`.
  IndexEmitter(Builder& builder, std::vector<Binding>& bindings, DType dtype)
      : builder_(builder), bindings_(bindings), dtype_(dtype) {}

  DType dtype() const { return dtype_; }

  /// A variable that stands for `value`, an integer scalar or vector. The value must be in
  /// `[0, extent)` wherever what is computed from it is used.
  ir::Index bind(Value value, const ir::Index& extent);

  /// The variable that counts the lanes of a vector of that width; 0 if the width is 1.
  ir::Index lane(int lanes);

  /// The lanes of the value that `index` has.
  int lanes_of(const ir::Index& index) const;

  /// `index` in one lane. It is still a vector if it holds a bound vector.
  ir::Index in_lane(const ir::Index& index, int lanes, int lane);

  Value emit(const ir::Index& index);

  /// The whole value of a uniform index, whatever the kernel's index type.
  Value emit_as_i64(const ir::Index& uniform);

  /// The mask `index < limit`, which is empty if that always holds.
  Value below(const ir::Index& index, const ir::Index& limit);

 private:
  Value parameter(const ir::Index& uniform, DType dtype);
  Value emit(const ir::AtomPtr& atom);
  Value emit_uniform(const ir::Index& uniform);
  Value emit_division(const ir::Atom& atom);
  Value unsigned_quotient(Value dividend, const ir::Index& divisor);

  struct KnownParameter {
    ir::Index index;
    Value value;
  };

  Builder& builder_;
  std::vector<Binding>& bindings_;
  DType dtype_;
  std::unordered_map<std::uint64_t, Value> variables_;  ///< By serial.
  std::unordered_map<std::uint64_t, int> lane_widths_;  ///< By serial.
  std::unordered_map<int, ir::Index> lanes_;            ///< By width.
  std::vector<KnownParameter> parameters_;
};

}  // namespace kiln::codegen
