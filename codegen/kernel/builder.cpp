// Appending instructions: scopes, value numbering, memory and control flow.
#include "codegen/kernel/builder.hpp"

#include <algorithm>
#include <utility>

#include "base/dtype.hpp"
#include "base/error.hpp"
#include "base/hash.hpp"

namespace kiln::codegen {
namespace {

std::size_t hash_of(const Instruction& instruction) {
  std::size_t hash = hash_combine(instruction.immediate, static_cast<int>(instruction.opcode));
  hash = hash_combine(hash, static_cast<int>(instruction.element));
  hash = hash_combine(hash, instruction.buffer);
  for (const Value operand : instruction.operands) {
    hash = hash_combine(hash, operand.id);
  }
  for (const int lane : instruction.selection) {
    hash = hash_combine(hash, lane);
  }
  return hash;
}

bool same_value(const Instruction& a, const Instruction& b) {
  return a.opcode == b.opcode && a.type == b.type && a.element == b.element &&
         a.immediate == b.immediate && a.buffer == b.buffer && a.operands == b.operands &&
         a.selection == b.selection;
}

}  // namespace

Builder::Builder(std::string name) {
  kernel_.name = std::move(name);
}

Builder::Builder(Kernel kernel)
    : kernel_(std::move(kernel)), owners_(kernel_.instructions.size()) {}

void Builder::rebuild(const std::vector<Value>& body, const std::function<Value(Value)>& before) {
  for (const Value value : body) {
    branch(before(value), [&] {
      owners_[value.id] = innermost();
      open_.push_back(value);
      rebuild(std::exchange(kernel_.instructions[value.id].body, {}), before);
      open_.pop_back();
      place(value);
    });
  }
}

Kernel Builder::finish() && {
  remove_dead_code(kernel_);
  verify(kernel_);
  return std::move(kernel_);
}

// An instruction joins its body when it is complete, so a value without operands can always go to
// the outermost body and still come before the open loop that first needed it.
Value Builder::create(Instruction instruction, Value owner) {
  kernel_.instructions.push_back(std::move(instruction));
  owners_.push_back(owner);
  return {static_cast<int>(kernel_.instructions.size()) - 1};
}

Value Builder::place(Value value) {
  const Value owner = owners_[value.id];
  (owner ? kernel_.instructions[owner.id].body : kernel_.body).push_back(value);
  return value;
}

Value Builder::append(Instruction instruction) {
  return place(create(std::move(instruction), innermost()));
}

Value Builder::append_pure(Instruction instruction) {
  const std::size_t hash = hash_of(instruction);
  const auto [first, last] = pure_.equal_range(hash);
  for (auto entry = first; entry != last; ++entry) {
    if (same_value(kernel_[entry->second], instruction) && in_scope(entry->second)) {
      return entry->second;
    }
  }
  const Value owner = instruction.operands.empty() ? Value() : innermost();
  const Value value = place(create(std::move(instruction), owner));
  pure_.emplace(hash, value);
  return value;
}

bool Builder::in_scope(Value value) const {
  const Value owner = owners_[value.id];
  return !owner || std::ranges::find(open_, owner) != open_.end();
}

int Builder::global_buffer(DType dtype, bool written) {
  const int buffer = static_cast<int>(kernel_.buffers.size());
  kernel_.buffers.push_back({.space = Buffer::Space::global, .dtype = dtype, .written = written});
  kernel_.parameters.push_back({.buffer = buffer, .dtype = u64});
  return buffer;
}

int Builder::shared_buffer(DType dtype, std::int64_t size) {
  kernel_.buffers.push_back(
      {.space = Buffer::Space::shared, .dtype = dtype, .size = size, .written = true});
  return static_cast<int>(kernel_.buffers.size()) - 1;
}

Value Builder::scalar_parameter(DType dtype) {
  kernel_.parameters.push_back({.dtype = dtype});
  return append_pure(
      {.opcode = Opcode::parameter, .type = {dtype}, .immediate = kernel_.parameters.size() - 1});
}

Value Builder::tensor_map_parameter() {
  const Value map = scalar_parameter(u64);
  kernel_.parameters.back().is_tensor_map = true;
  return map;
}

Value Builder::block_index() {
  return append_pure({.opcode = Opcode::block_index, .type = {i32}});
}

Value Builder::thread_index() {
  return append_pure({.opcode = Opcode::thread_index, .type = {i32}});
}

Value Builder::opaque(Value value) {
  return append({.opcode = Opcode::opaque, .type = type_of(value), .operands = {value}});
}

// Empty if the mask is constantly false.
std::optional<Instruction> Builder::access(Opcode opcode, int buffer, Type type,
                                           std::vector<Value> operands, Value mask, int alignment) {
  if (mask) {
    const std::optional<Scalar> known = constant_of(mask);
    if (known && known->bits == 0) {
      return std::nullopt;
    }
    if (!known) {
      operands.push_back(unsplat(mask));
    }
  }
  return Instruction{.opcode = opcode,
                     .type = type,
                     .operands = std::move(operands),
                     .buffer = buffer,
                     .alignment = std::max(alignment, dtype_bytes(type.dtype))};
}

Value Builder::load(int buffer, Value offset, int lanes, Value mask, int alignment) {
  const Type type = {kernel_.buffers[buffer].dtype, std::max(lanes, lanes_of(offset))};
  std::optional<Instruction> load = access(Opcode::load, buffer, type, {offset}, mask, alignment);
  if (!load) {
    return splat(constant({type.dtype, 0}), type.lanes);
  }
  return kernel_.buffers[buffer].written ? append(*std::move(load)) : append_pure(*std::move(load));
}

void Builder::store(int buffer, Value offset, Value value, Value mask, int alignment) {
  value = splat(value, std::max(lanes_of(value), lanes_of(offset)));
  if (auto store =
          access(Opcode::store, buffer, type_of(value), {offset, value}, mask, alignment)) {
    append(*std::move(store));
  }
}

void Builder::store_past_caches(int buffer, Value offset, Value value) {
  store(buffer, offset, value);
  kernel_.instructions.back().immediate = 1;
}

void Builder::prefetch(int buffer, Value offset) {
  append({.opcode = Opcode::prefetch,
          .type = {kernel_.buffers[buffer].dtype},
          .operands = {offset},
          .buffer = buffer});
}

void Builder::atomic_add(int buffer, Value offset, Value value, Value mask) {
  if (auto add = access(Opcode::atomic_add, buffer, type_of(value), {offset, value}, mask, 0)) {
    append(*std::move(add));
  }
}

Value Builder::variable(Value initial) {
  return append({.opcode = Opcode::variable, .type = type_of(initial), .operands = {initial}});
}

Value Builder::read(Value variable) {
  return append({.opcode = Opcode::read, .type = type_of(variable), .operands = {variable}});
}

void Builder::assign(Value variable, Value value) {
  append({.opcode = Opcode::assign,
          .type = type_of(variable),
          .operands = {variable, splat(value, lanes_of(variable))}});
}

Value Builder::fill_body(Instruction instruction, const std::function<void(Value)>& body) {
  const Value owner = create(std::move(instruction), innermost());
  open_.push_back(owner);
  body(owner);
  open_.pop_back();
  return place(owner);
}

void Builder::loop(Value begin, Value end, Value step, const std::function<void(Value)>& body) {
  fill_body({.opcode = Opcode::loop, .type = type_of(begin), .operands = {begin, end, step}}, body);
}

void Builder::branch(Value condition, const std::function<void()>& body) {
  const std::optional<Scalar> known = condition ? constant_of(condition) : Scalar{boolean, 1};
  if (!known) {
    fill_body({.opcode = Opcode::branch, .operands = {condition}}, [&](Value) { body(); });
  } else if (known->bits != 0) {
    body();
  }
}

void Builder::barrier() {
  append({.opcode = Opcode::barrier});
}

Value Builder::shuffle(Value value, Value lane) {
  return append({.opcode = Opcode::shuffle, .type = type_of(value), .operands = {value, lane}});
}

void Builder::cluster_arrive(bool ordered) {
  append({.opcode = Opcode::cluster_arrive, .immediate = ordered ? 1U : 0U});
}

void Builder::cluster_wait() {
  append({.opcode = Opcode::cluster_wait});
}

void Builder::cluster_store(int buffer, Value offset, Value value, Value block) {
  append({.opcode = Opcode::cluster_store,
          .type = type_of(value),
          .operands = {offset, value, block},
          .buffer = buffer});
}

void Builder::fault(int record, FaultCode code, Value value, Value limit, std::string operations,
                    Value which) {
  append({.opcode = Opcode::fault,
          .operands = which ? std::vector{value, limit, which} : std::vector{value, limit},
          .immediate = static_cast<std::uint64_t>(code),
          .buffer = record,
          .text = std::move(operations)});
}

Value Builder::foreign_value(DType dtype, std::string text, std::vector<Value> operands) {
  return append({.opcode = Opcode::foreign,
                 .type = {dtype},
                 .operands = std::move(operands),
                 .text = std::move(text)});
}

void Builder::foreign_statement(std::string text, std::vector<Value> operands) {
  append({.opcode = Opcode::foreign,
          .operands = std::move(operands),
          .immediate = 1,
          .text = std::move(text)});
}

Value Builder::address(int buffer) {
  return append_pure({.opcode = Opcode::address, .type = {u64}, .buffer = buffer});
}

Value Builder::hook(std::string parameters, const std::function<void()>& body) {
  return fill_body({.opcode = Opcode::hook, .text = std::move(parameters)}, [&](Value) { body(); });
}

}  // namespace kiln::codegen
