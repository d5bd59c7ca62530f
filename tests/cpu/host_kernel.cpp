#include "host_kernel.hpp"

#include "codegen/llvm_source/printer.hpp"
#include "jit/compilers/compiler.hpp"

namespace kiln::test {
namespace {

using codegen::Builder;
using codegen::Value;

runtime::LoadedObject compile(const Target& target, const std::function<void(Builder&)>& build) {
  const std::string entry = "under_test";
  Builder builder(entry);
  build(builder);
  const std::string source = codegen::print_llvm_source(std::move(builder).finish(), target);
  return {detail::llvm_compiler().compile({target, source, entry}).code, entry};
}

}  // namespace

HostKernel::HostKernel(const Target& target, const std::function<void(Builder&)>& build)
    : object_(compile(target, build)) {}

HostKernel element_kernel(const Target& target, ir::ElementOp op, DType from, DType to, int lanes) {
  return {target, [&](Builder& b) {
            const Value offset = b.with_integer(ir::ElementOp::multiply, b.block_index(), lanes);
            std::vector<Value> operands(ir::arity_of(op));
            for (Value& operand : operands) {
              operand = b.load(b.global_buffer(from, false), offset, lanes);
            }
            b.store(b.global_buffer(to, true), offset,
                    op == ir::ElementOp::cast ? b.cast(operands[0], to) : b.element(op, operands));
          }};
}

}  // namespace kiln::test
