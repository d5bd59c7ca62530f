// IR text to machine code, through LLVM's C API. Each call has its own context and target machine,
// so calls run in parallel.
#include <llvm-c/Analysis.h>
#include <llvm-c/Core.h>
#include <llvm-c/IRReader.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm/Config/llvm-config.h>

#include <memory>
#include <string>

#include "runtime/cpu/llvm/errors.hpp"

namespace kiln::llvm_part {
namespace {

template <auto Dispose>
struct Disposer {
  void operator()(auto* object) const { Dispose(object); }
};

template <class Ref, auto Dispose>
using Owned = std::unique_ptr<std::remove_pointer_t<Ref>, Disposer<Dispose>>;

void initialize_targets() {
  LLVMInitializeNativeTarget();
  LLVMInitializeNativeAsmPrinter();
  // The x86-64 levels can be compiled for on any host.
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
}

/// Calls a function that returns true on failure and takes, last, a place for its message.
template <class Function, class... Arguments>
void call(Function function, Arguments... arguments) {
  char* text = nullptr;
  const bool failed = function(arguments..., &text) != 0;
  const Owned<char*, LLVMDisposeMessage> message(text);
  if (failed) {
    throw std::runtime_error(text != nullptr ? text : "LLVM gave no reason");
  }
}

class Compilation {
 public:
  void run(const KilnLlvmJob& job, KilnLlvmReply reply) {
    // Without a handler, LLVM prints an error and exits.
    LLVMContextSetDiagnosticHandler(context_.get(), collect_error, &errors_);
    parse(job);
    create_machine(job);
    optimize(job.passes);
    emit(job.assembly ? LLVMAssemblyFile : LLVMObjectFile, reply);
  }

 private:
  static void collect_error(LLVMDiagnosticInfoRef info, void* errors) {
    if (LLVMGetDiagInfoSeverity(info) == LLVMDSError) {
      const Owned<char*, LLVMDisposeMessage> text(LLVMGetDiagInfoDescription(info));
      static_cast<std::string*>(errors)->append(text.get()).append("\n");
    }
  }

  void parse(const KilnLlvmJob& job) {
    LLVMMemoryBufferRef text =  // The parser takes it over.
        LLVMCreateMemoryBufferWithMemoryRangeCopy(job.source, job.source_size, "kernel");
    LLVMModuleRef module = nullptr;
    call(LLVMParseIRInContext, context_.get(), text, &module);
    module_.reset(module);
    call(LLVMVerifyModule, module, LLVMReturnStatusAction);
  }

  void create_machine(const KilnLlvmJob& job) {
    const char* triple = LLVMGetTarget(module_.get());
    LLVMTargetRef target = nullptr;
    call(LLVMGetTargetFromTriple, triple, &target);
    machine_.reset(LLVMCreateTargetMachine(target, triple, job.model, job.features,
                                           LLVMCodeGenLevelDefault, LLVMRelocPIC,
                                           LLVMCodeModelSmall));
    const Owned<LLVMTargetDataRef, LLVMDisposeTargetData> layout(
        LLVMCreateTargetDataLayout(machine_.get()));
    LLVMSetModuleDataLayout(module_.get(), layout.get());
  }

  void optimize(const char* passes) {
    const Owned<LLVMPassBuilderOptionsRef, LLVMDisposePassBuilderOptions> options(
        LLVMCreatePassBuilderOptions());
    if (LLVMErrorRef error = LLVMRunPasses(module_.get(), passes, machine_.get(), options.get())) {
      const Owned<char*, LLVMDisposeErrorMessage> message(LLVMGetErrorMessage(error));
      throw std::runtime_error(message.get());
    }
  }

  void emit(LLVMCodeGenFileType kind, KilnLlvmReply reply) {
    LLVMMemoryBufferRef buffer = nullptr;
    call([&](char** message) {
      return LLVMTargetMachineEmitToMemoryBuffer(machine_.get(), module_.get(), kind, message,
                                                 &buffer);
    });
    const Owned<LLVMMemoryBufferRef, LLVMDisposeMemoryBuffer> owner(buffer);
    if (!errors_.empty()) {
      throw std::runtime_error(errors_);
    }
    reply.send(LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer));
  }

  std::string errors_;
  Owned<LLVMContextRef, LLVMContextDispose> context_{LLVMContextCreate()};
  Owned<LLVMTargetMachineRef, LLVMDisposeTargetMachine> machine_;
  Owned<LLVMModuleRef, LLVMDisposeModule> module_;
};

void compile(const KilnLlvmJob& job, KilnLlvmReply reply) {
  static std::once_flag once;
  std::call_once(once, initialize_targets);
  auto compilation = std::make_unique<Compilation>();
  try {
    compilation->run(job, reply);
  } catch (const FatalError&) {
    [[maybe_unused]] const Compilation* abandoned = compilation.release();
    throw;
  }
}

}  // namespace
}  // namespace kiln::llvm_part

const char* kiln_llvm_identity() {
  return "LLVM " LLVM_VERSION_STRING " " KILN_LLVM_BUILD;
}

bool kiln_llvm_compile(const KilnLlvmJob* job, KilnLlvmReply reply) {
  return kiln::llvm_part::guarded(reply, [&] { kiln::llvm_part::compile(*job, reply); });
}
