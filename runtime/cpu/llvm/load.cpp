// Links object files into this process with ORC. Each gets a JITDylib of its own, so that kernels
// may share a name and be unloaded one by one.
#include <llvm/ExecutionEngine/Orc/Core.h>
#include <llvm/ExecutionEngine/Orc/ExecutionUtils.h>
#include <llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h>

#include <atomic>
#include <string>

#include "runtime/cpu/llvm/errors.hpp"

namespace kiln::llvm_part {
namespace {

namespace orc = llvm::orc;

/// ORC reports why a link failed apart from the failure itself, on the thread that asked for it.
thread_local std::string link_errors;

void check(llvm::Error error) {
  if (error) {
    throw std::runtime_error(std::exchange(link_errors, {}) + llvm::toString(std::move(error)));
  }
}

template <class T>
T checked(llvm::Expected<T> result) {
  check(result.takeError());
  return std::move(*result);
}

class Linker {
 public:
  /// Never destroyed: kernels may be released while the process exits.
  static Linker& instance() {
    static auto* linker = new Linker;
    return *linker;
  }

  orc::JITDylib& create_library() {
    return session_.createBareJITDylib(std::to_string(libraries_made_++));
  }

  void* link(orc::JITDylib& library, llvm::StringRef object, const char* symbol) {
    library.addToLinkOrder(system_);
    check(layer_.add(library, llvm::MemoryBuffer::getMemBufferCopy(object, "kernel")));
    return checked(session_.lookup({&library}, symbol)).getAddress().toPtr<void*>();
  }

  void remove(orc::JITDylib& library) {
    llvm::consumeError(session_.removeJITDylib(library));
    session_.getSymbolStringPool()->clearDeadEntries();
  }

 private:
  Linker() {
    session_.setErrorReporter(
        [](llvm::Error error) { link_errors += llvm::toString(std::move(error)) + "; "; });
    // Kernels call the maths library and, through it, the C library: nothing of the host program.
    system_.addGenerator(checked(orc::DynamicLibrarySearchGenerator::Load("libm.so.6", '\0')));
  }

  orc::ExecutionSession session_{checked(orc::SelfExecutorProcessControl::Create(
      nullptr, std::make_unique<orc::InPlaceTaskDispatcher>()))};
  orc::ObjectLinkingLayer layer_{session_};
  orc::JITDylib& system_ = session_.createBareJITDylib("system");
  std::atomic<std::uint64_t> libraries_made_ = 0;
};

}  // namespace
}  // namespace kiln::llvm_part

using kiln::llvm_part::Linker;

void* kiln_llvm_load(const char* object, std::size_t size, const char* symbol, void** address,
                     KilnLlvmReply reply) {
  llvm::orc::JITDylib* library = nullptr;
  const bool linked = kiln::llvm_part::guarded(reply, [&] {
    library = &Linker::instance().create_library();
    *address = Linker::instance().link(*library, {object, size}, symbol);
  });
  if (!linked && library != nullptr) {
    kiln_llvm_unload(library);
  }
  return linked ? library : nullptr;
}

void kiln_llvm_unload(void* handle) {
  Linker::instance().remove(*static_cast<llvm::orc::JITDylib*>(handle));
}
