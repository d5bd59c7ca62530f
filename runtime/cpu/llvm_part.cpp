#include "runtime/cpu/llvm_part.hpp"

#include "base/error.hpp"
#include "base/library.hpp"
#include "runtime/cpu/llvm/interface.hpp"

namespace kiln::runtime {
namespace {

struct Part {
  decltype(kiln_llvm_identity)* identity = nullptr;
  decltype(kiln_llvm_compile)* compile = nullptr;
  decltype(kiln_llvm_load)* load = nullptr;
  decltype(kiln_llvm_unload)* unload = nullptr;

  explicit Part(const Library& library) {
    library.bind(identity, "kiln_llvm_identity");
    library.bind(compile, "kiln_llvm_compile");
    library.bind(load, "kiln_llvm_load");
    library.bind(unload, "kiln_llvm_unload");
  }
};

const Part& part() {
  static const Part loaded(Library::open_part(
      "Kiln's CPU back end (libkiln_llvm, built with -DKILN_CPU=ON)", "libkiln_llvm.so"));
  return loaded;
}

KilnLlvmReply reply_into(std::string& text) {
  return {&text, [](void* context, const char* data, std::size_t size) {
            static_cast<std::string*>(context)->assign(data, size);
          }};
}

}  // namespace

const std::string& llvm_identity() {
  static const std::string identity = part().identity();
  return identity;
}

std::string llvm_compile(std::string_view source, const std::string& passes, const Target& target,
                         LlvmOutput output) {
  const KilnLlvmJob job = {.source = source.data(),
                           .source_size = source.size(),
                           .passes = passes.c_str(),
                           .model = target.cpu_model.c_str(),
                           .features = target.cpu_features.c_str(),
                           .assembly = output == LlvmOutput::assembly};
  std::string reply;
  if (!part().compile(&job, reply_into(reply))) {
    fail(ErrorKind::compile, "LLVM could not compile a kernel for {}: {}", target.name, reply);
  }
  return reply;
}

LoadedObject::LoadedObject(std::string_view object, const std::string& entry)
    : handle_(nullptr, part().unload) {
  std::string reason;
  void* address = nullptr;
  handle_.reset(
      part().load(object.data(), object.size(), entry.c_str(), &address, reply_into(reason)));
  if (!handle_) {
    fail(ErrorKind::device, "the CPU kernel {} could not be loaded: {}", entry, reason);
  }
  entry_ = reinterpret_cast<CpuEntry>(address);
}

}  // namespace kiln::runtime
