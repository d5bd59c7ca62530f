#include "jit/compilers/compiler.hpp"
#include "runtime/cpu/llvm_part.hpp"

namespace kiln::detail {
namespace {

/// The schedules have already vectorised and unrolled. What is left is to put variables in
/// registers, tidy up, and hoist what a loop does not change.
constexpr const char* kPasses =
    "function(mem2reg,instsimplify,early-cse,simplifycfg,loop-mssa(licm),adce)";

class LlvmCompiler final : public Compiler {
 public:
  const std::string& identity() override { return runtime::llvm_identity(); }

  std::vector<std::string> options(const CompileJob& job) override {
    return {kPasses, job.target.cpu_model, job.target.cpu_features};
  }

  runtime::Binary compile(const CompileJob& job) override {
    return {.code = run(job, runtime::LlvmOutput::object)};
  }

  std::string assembly(const CompileJob& job) override {
    return run(job, runtime::LlvmOutput::assembly);
  }

 private:
  static std::string run(const CompileJob& job, runtime::LlvmOutput output) {
    return runtime::llvm_compile(job.source, kPasses, job.target, output);
  }
};

}  // namespace

Compiler& llvm_compiler() {
  static LlvmCompiler compiler;
  return compiler;
}

}  // namespace kiln::detail
