#include "codegen/schedule/index_emitter.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "base/dtype.hpp"
#include "codegen/kernel/element.hpp"
#include "codegen/program/coefficients.hpp"

namespace kiln::codegen {

using ir::Atom;
using ir::ElementOp;
using ir::Index;

Index IndexEmitter::bind(Value value, const Index& extent) {
  const Index variable = Index::variable(extent);
  if (const Atom* atom = variable.atom()) {
    variables_.emplace(atom->serial, builder_.cast(value, dtype_));
  }
  return variable;
}

Index IndexEmitter::lane(int lanes) {
  const auto [entry, is_new] = lanes_.try_emplace(lanes);
  if (is_new && lanes > 1) {
    entry->second = Index::variable(lanes);
    lane_widths_.emplace(entry->second.atom()->serial, lanes);
  }
  return entry->second;
}

int IndexEmitter::lanes_of(const Index& index) const {
  int lanes = 1;
  for_each_leaf(index, [&](const ir::AtomPtr& leaf) {
    if (!leaf->uniform) {
      const auto ramp = lane_widths_.find(leaf->serial);
      lanes = std::max(lanes, ramp != lane_widths_.end()
                                  ? ramp->second
                                  : builder_.lanes_of(variables_.at(leaf->serial)));
    }
  });
  return lanes;
}

Index IndexEmitter::in_lane(const Index& index, int lanes, int lane) {
  return substitute(index, std::array{this->lane(lanes)}, std::array{Index(lane)});
}

Value IndexEmitter::parameter(const Index& uniform, DType dtype) {
  for (const KnownParameter& known : parameters_) {
    if (known.index == uniform && builder_.dtype_of(known.value) == dtype) {
      return known.value;
    }
  }
  bindings_.push_back({.index = uniform});
  return parameters_.emplace_back(KnownParameter{uniform, builder_.scalar_parameter(dtype)}).value;
}

Value IndexEmitter::emit_as_i64(const Index& uniform) {
  return uniform.constant() ? builder_.integer(i64, uniform.offset()) : parameter(uniform, i64);
}

// Sums and products may wrap in a 32-bit kernel: the index that they add up to fits, so it is
// right.
Value IndexEmitter::emit_uniform(const Index& uniform) {
  Value sum = builder_.integer(dtype_, 0);
  for (const ir::Term& term : uniform.terms()) {
    Value product = builder_.integer(dtype_, 1);
    for (const ir::AtomPtr& factor : term.factors) {
      product = builder_.multiply(product, parameter(Index::of(factor), dtype_));
    }
    sum = builder_.add(sum, builder_.with_integer(ElementOp::multiply, product, term.coefficient));
  }
  return builder_.with_integer(ElementOp::add, sum, uniform.offset());
}

// Scalars are summed before vectors, and the constant goes last: neighbouring accesses then share
// their arithmetic and differ by an immediate.
Value IndexEmitter::emit(const Index& index) {
  Value scalars = builder_.integer(dtype_, 0);
  Value vectors = scalars;
  for (const ScaledProduct& part : by_variables(index.with_offset(0))) {
    Value product = builder_.integer(dtype_, 1);
    for (const ir::AtomPtr& factor : part.factors) {
      product = builder_.multiply(product, emit(factor));
    }
    product = builder_.multiply(product, emit_uniform(part.coefficient));
    Value& sum = builder_.lanes_of(product) == 1 ? scalars : vectors;
    sum = builder_.add(sum, product);
  }
  return builder_.add(builder_.with_integer(ElementOp::add, scalars, index.offset()), vectors);
}

Value IndexEmitter::emit(const ir::AtomPtr& atom) {
  if (atom->kind == Atom::Kind::min || atom->kind == Atom::Kind::max) {
    return builder_.element(atom->kind == Atom::Kind::min ? ElementOp::minimum : ElementOp::maximum,
                            {emit(atom->left), emit(atom->right)});
  }
  if (!atom->is_leaf()) {
    return emit_division(*atom);
  }
  const auto ramp = lane_widths_.find(atom->serial);
  if (ramp == lane_widths_.end()) {
    return variables_.at(atom->serial);
  }
  std::vector<Value> lanes;
  for (int lane = 0; lane < ramp->second; ++lane) {
    lanes.push_back(builder_.integer(dtype_, lane));
  }
  return builder_.compose(lanes);
}

Value IndexEmitter::emit_division(const Atom& atom) {
  const bool wants_quotient = atom.kind == Atom::Kind::floor_div;
  const Value dividend = emit(atom.left);
  const bool is_signed = !provably_non_negative(atom.left);
  const auto fixed = static_cast<std::uint64_t>(atom.right.constant().value_or(0));
  if (std::has_single_bit(fixed) && std::countr_zero(fixed) < dtype_bits(dtype_) - 1) {
    if (!wants_quotient) {
      return builder_.with_integer(ElementOp::bit_and, dividend, atom.right.offset() - 1);
    }
    const Value bits = builder_.bitcast(dividend, is_signed ? dtype_ : unsigned_of(dtype_));
    return builder_.bitcast(
        builder_.with_integer(ElementOp::shift_right, bits, std::countr_zero(fixed)), dtype_);
  }
  const Value divisor = emit(atom.right);
  if (is_signed || !atom.right.is_uniform()) {
    return emit_element(builder_, wants_quotient ? ElementOp::floor_divide : ElementOp::mod,
                        std::array{dividend, divisor}, dtype_, dtype_);
  }
  const Value quotient = builder_.bitcast(
      unsigned_quotient(builder_.bitcast(dividend, unsigned_of(dtype_)), atom.right), dtype_);
  return wants_quotient ? quotient
                        : builder_.subtract(dividend, builder_.multiply(quotient, divisor));
}

Value IndexEmitter::unsigned_quotient(Value dividend, const Index& divisor) {
  if (divisor.constant() || dtype_ == i64) {
    const Value value = builder_.bitcast(emit(divisor), unsigned_of(dtype_));
    const Value positive =
        divisor.constant() ? value : builder_.with_integer(ElementOp::maximum, value, 1);
    return builder_.element(ElementOp::divide, {dividend, positive});
  }
  // With m = ceil(2^63 / d) from the host, n / d is (n * m) >> 63 for any 32-bit n and 31-bit d.
  const Value less_one = parameter(floor_div(ir::Range().max, max(divisor, 1)), u64);
  const Value magic = builder_.with_integer(ElementOp::add, less_one, 1);
  const Value wide = builder_.cast(dividend, u64);
  const Value low =
      builder_.multiply(wide, builder_.with_integer(ElementOp::bit_and, magic, 0xFFFFFFFF));
  const Value high =
      builder_.multiply(wide, builder_.with_integer(ElementOp::shift_right, magic, 32));
  const Value top = builder_.add(high, builder_.with_integer(ElementOp::shift_right, low, 32));
  return builder_.cast(builder_.with_integer(ElementOp::shift_right, top, 31), u32);
}

Value IndexEmitter::below(const Index& index, const Index& limit) {
  if (provably_less(index, limit)) {
    return {};
  }
  if (index.range().min >= limit.range().max) {
    return builder_.integer(boolean, 0);
  }
  return builder_.less(emit(index), emit(limit));
}

}  // namespace kiln::codegen
