// The kernel IR: structured, typed code for one thread, over scalars and short vectors.
//
// It is what the printers read, so it is small. Operands of an instruction are defined earlier, in
// its own body or one around it. f16 and bf16 are for storage: they are moved, selected, bitcast
// and cast to and from f32, no more. fp8 and i4 never appear. A bool takes one byte in memory.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "ir/element_op.hpp"
#include "kiln/checks.hpp"

namespace kiln::ir {
struct ScalarSource;
}

namespace kiln::codegen {

struct Type {
  DType dtype = i32;
  int lanes = 1;  ///< A power of two; 1 is a scalar.

  friend bool operator==(const Type&, const Type&) = default;
};

/// Names an instruction, and its result if it has one.
struct Value {
  int id = -1;

  explicit operator bool() const { return id >= 0; }
  friend auto operator<=>(const Value&, const Value&) = default;
};

enum class Opcode : std::uint8_t {
  /// A scalar whose bits are `immediate`.
  constant,
  /// The value of scalar parameter number `immediate`.
  parameter,
  /// This block's number in the one-dimensional grid, as i32. On the CPU a block is one task.
  block_index,
  /// This thread's number in its block, as i32. GPU only.
  thread_index,

  /// `element` on each lane. Operands have the result's lanes, but a `where` may have a scalar
  /// condition. The builder has already dealt with the corners, so that:
  /// - `floor_divide`, `mod` and integer `power` do not appear;
  /// - on integers, `divide` and `fmod` truncate as in C, and neither divides by zero nor
  /// overflows;
  /// - a shift's count is within the width, and a float cast to an integer is within its range.
  /// Other integer arithmetic wraps. Float operations are never contracted or reordered.
  element,

  /// The scalar operand in every lane.
  splat,
  /// A vector of the scalar operands.
  compose,
  /// Lane `i` is lane `selection[i]` of the operands laid end to end; there are one or two, of one
  /// type. With one entry in `selection` the result is a scalar.
  pick,
  /// The operand, which the vendor's compiler must treat as a new value. It makes a kernel keep a
  /// packed row and recompute from it, rather than keep what it computed.
  opaque,

  /// Operands: offset in elements (i32 or i64), then optionally a mask. A scalar offset reads
  /// consecutive lanes from an address that is a multiple of `alignment` bytes; a vector offset
  /// reads each lane from its own. The mask is a scalar or has the result's lanes; lanes that it
  /// turns off touch no memory and read as zero bits.
  load,
  /// Operands: offset, value, optional mask; as for `load`. `type` is the value's. An `immediate`
  /// of 1 is a hint that the value should go past the caches.
  store,
  /// Operand: a scalar offset, which need not be in the buffer. A hint that it will soon be loaded.
  /// CPU only.
  prefetch,
  /// As a scalar `store`, but adds, atomically. Global memory; f32, f64, or 32 or 64-bit integers.
  atomic_add,

  /// Declares a mutable local that starts as the operand. Only `read` and `assign` refer to it.
  variable,
  /// The current value of the operand, a variable.
  read,
  /// Operands: variable, new value.
  assign,

  /// Operands: begin, end, step (positive). Runs `body` with the loop's own value counting from
  /// begin while below end. The vendor's compiler should not unroll it: the schedule already has.
  loop,
  /// Runs `body` if the scalar operand is true.
  branch,

  /// Waits for the block's threads, and orders their shared memory. GPU only, as are the next four.
  barrier,
  /// Operands: a 32 or 64-bit scalar, and an i32 lane. The value that that lane of the wave passed.
  /// Every lane of the wave takes part.
  shuffle,
  /// The two halves of a barrier over the cluster, which orders shared memory. With `immediate` 0
  /// the arrival is relaxed: it orders nothing, and only shows that the block has started.
  cluster_arrive,
  cluster_wait,
  /// Operands: offset, 32 or 64-bit scalar, i32 block. Stores to shared `buffer` of that block of
  /// the cluster.
  cluster_store,

  /// Operands: i64 value, i64 limit. Reports FaultCode `immediate` in the FaultRecord that `buffer`
  /// points to, unless it holds one already. A kernel with a `label` also says where: `text` names
  /// operations, one a line, and a third operand, if there is one, is the i32 number of the line.
  fault,

  /// C++ for a template, on a GPU: `text`, with each `{}` replaced by an operand. A vector stands
  /// for
  /// the 32-bit words that hold it, with commas between. With `immediate` 0 it is a scalar value,
  /// and otherwise a statement.
  foreign,
  /// A pointer to global `buffer`, for `foreign`.
  address,
  /// A lambda for `foreign` to hand to a template. `text` declares its parameters.
  hook,
};

struct Instruction {
  Opcode opcode = Opcode::constant;
  Type type;
  std::vector<Value> operands;
  ir::ElementOp element = ir::ElementOp::cast;
  std::uint64_t immediate = 0;
  int buffer = -1;
  int alignment = 0;
  std::vector<int> selection;
  std::vector<Value> body;
  std::string text;
};

/// Buffers never overlap, unless neither is written.
struct Buffer {
  enum class Space : std::uint8_t {
    global,  ///< Reached through a parameter.
    shared,  ///< The block's own, uninitialised and aligned to 64 bytes; on the CPU, its stack.
  };

  Space space = Space::global;
  DType dtype = f32;
  std::int64_t size = 0;  ///< Elements of a shared buffer.
  bool written = false;
};

/// A pointer to global buffer `buffer`, or if that is negative a scalar: an integer, f32 or f64.
/// The argument block holds the parameters in order, as a C struct would.
struct Parameter {
  int buffer = -1;
  DType dtype = i64;
  bool is_tensor_map = false;  ///< Rather than a scalar; only `foreign` can use it.
};

struct Kernel {
  std::string name;  ///< A C identifier, made of no text of the user's.
  std::vector<Parameter> parameters;
  std::vector<Buffer> buffers;
  std::vector<Instruction> instructions;  ///< By Value::id. Only those in a body are run.
  std::vector<Value> body;

  int max_threads = 1;  ///< No launch has more in a block. On a GPU, blocks are whole waves.
  int min_blocks = 0;   ///< If not 0, registers are limited so that this many fit a multiprocessor.
  int cluster = 1;
  int dynamic_shared_bytes = 0;
  /// Whether it may start while the kernel before it is finishing. It then calls the prelude's
  /// `await_predecessor` before it touches global memory.
  bool starts_early = false;
  std::string definitions;  ///< The template that `foreign` calls, with its configuration.
  bool definitions_use_prelude = false;  ///< Its 16-bit floats and approximate instructions.
  /// The users' functions that `foreign` calls. Number N is in the namespace `scalar_function_N`.
  std::vector<std::shared_ptr<const ir::ScalarSource>> functions;
  Checks checks;      ///< Those that it was made with.
  std::string label;  ///< What its faults call it, if it has any checks.

  const Instruction& operator[](Value value) const { return instructions[value.id]; }
};

/// Throws an internal error unless `kernel` obeys the rules above.
void verify(const Kernel& kernel);

/// Takes out of the bodies whatever has no effect and no use.
void remove_dead_code(Kernel& kernel);

}  // namespace kiln::codegen
