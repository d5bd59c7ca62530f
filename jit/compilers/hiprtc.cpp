#include <dlfcn.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <iterator>
#include <memory>
#include <system_error>

#include "base/error.hpp"
#include "base/immortal.hpp"
#include "base/library.hpp"
#include "jit/compilers/compiler.hpp"
#include "jit/compilers/hiprtc_api.hpp"
#include "runtime/hsa/code_object.hpp"
#include "runtime/hsa/rocm.hpp"

namespace kiln::detail {
namespace hiprtc {
namespace {

constexpr std::string_view kIsaPrefix = "amdgcn-amd-amdhsa--";

void check_comgr(ComgrStatus status, std::string_view doing) {
  if (status != ComgrStatus::success) {
    fail(ErrorKind::compile, "comgr could not {} (status {})", doing, static_cast<int>(status));
  }
}

/// The comgr that `hiprtc` will itself load.
Library open_comgr(const Library& hiprtc) {
  const std::array<std::string, 2> names = {"libamd_comgr.so.3", "libamd_comgr.so.2"};
  const std::array<std::string, 2> folders = {std::filesystem::path(hiprtc.path()).parent_path(),
                                              ""};
  return Library::open("comgr, which hipRTC needs,", Library::candidates(names, folders));
}

/// hiprtcVersion gives the same number for different releases, so the files themselves are told
/// apart: hipRTC, comgr, and LLVM where that is a library of its own.
std::string identify(const Library& hiprtc, const Library& comgr) {
  std::string identity = fmt::format("hipRTC {} comgr {}", hiprtc.identity(), comgr.identity());
  Dl_info llvm = {};
  if (const void* symbol = comgr.find<void>("LLVMContextCreate");
      symbol != nullptr && dladdr(symbol, &llvm) != 0) {
    identity += " LLVM " + file_identity(llvm.dli_fname);
  }
  // hipRTC adds these to every compile.
  for (const char* name : {"HIPRTC_COMPILE_OPTIONS_APPEND", "HIPRTC_LINK_OPTIONS_APPEND"}) {
    if (const char* value = std::getenv(name)) {
      identity += fmt::format(" {}={}", name, value);
    }
  }
  return identity;
}

/// comgr works through temporary files, and fails with no log if it can't make them.
void check_temporary_folder() {
  const char* variable = "TMPDIR";
  const char* folder = "/tmp";
  for (const char* name : {"TEMPDIR", "TEMP", "TMP", "TMPDIR"}) {
    if (const char* value = std::getenv(name)) {
      variable = name;
      folder = value;
    }
  }
  std::string probe = std::filesystem::path(folder) / "kiln-XXXXXX";
  if (mkdtemp(probe.data()) == nullptr) {
    fail(ErrorKind::io,
         "hipRTC can't make temporary files in '{}': {}; set {} to a writable folder", folder,
         std::generic_category().message(errno), variable);
  }
  rmdir(probe.c_str());
}

/// What comgr's disassembler reads from and writes to.
struct Listing {
  runtime::hsa::FunctionCode function;
  std::string line;

  static std::uint64_t read(std::uint64_t from, char* to, std::uint64_t size, void* self) {
    const runtime::hsa::FunctionCode& code = static_cast<Listing*>(self)->function;
    const std::uint64_t offset = from - code.address;
    return offset < code.bytes.size() ? code.bytes.copy(to, size, offset) : 0;
  }

  static void print(const char* text, void* self) {
    static_cast<Listing*>(self)->line = text + std::strspn(text, " \t");
  }

  static void print_target(std::uint64_t address, void* self) {
    static_cast<Listing*>(self)->line += fmt::format("  ; to {:06x}", address);
  }
};

class HiprtcCompiler final : public Compiler {
 public:
  HiprtcCompiler() {
    const Library hiprtc = runtime::open_rocm_library(
        "hipRTC", std::array<std::string, 2>{"libhiprtc.so.7", "libhiprtc.so.6"});
    const Library comgr = open_comgr(hiprtc);
#define KILN_BIND(name, type) hiprtc.bind(api_.name, #name);
    KILN_HIPRTC_FUNCTIONS(KILN_BIND)
#undef KILN_BIND
#define KILN_BIND(name, type) comgr.bind(api_.name, #name);
    KILN_COMGR_FUNCTIONS(KILN_BIND)
#undef KILN_BIND
    path_ = hiprtc.path();
    identity_ = identify(hiprtc, comgr);
  }

  const std::string& identity() override { return identity_; }

  std::vector<std::string> options(const CompileJob& job) override {
    // Without -fuse-cuid=none the output holds a hash of a temporary file's name.
    std::vector<std::string> options = {"--offload-arch=" + job.target.name, "-std=c++17", "-O3",
                                        "-fuse-cuid=none"};
    if (job.fast_math) {
      options.insert(options.end(), {"-ffp-contract=fast", "-fgpu-flush-denormals-to-zero",
                                     "-fno-hip-fp32-correctly-rounded-divide-sqrt"});
    } else {
      options.insert(options.end(), {"-ffp-contract=off", "-fno-gpu-flush-denormals-to-zero",
                                     "-fhip-fp32-correctly-rounded-divide-sqrt"});
    }
    if (job.target.generation >= 10) {
      // A block then stays on one compute unit, so its barriers need not invalidate a cache.
      options.emplace_back("-mcumode");
    }
    return options;
  }

  runtime::Binary compile(const CompileJob& job) override {
    require_target(job.target.name);
    Program* created = nullptr;
    check(api_.hiprtcCreateProgram(&created, job.source.c_str(), "kernel.hip", 0, nullptr, nullptr),
          "create a program");
    const auto destroy = [this](Program* program) { api_.hiprtcDestroyProgram(&program); };
    const std::unique_ptr<Program, decltype(destroy)> program(created, destroy);

    const std::vector<std::string> words = options(job);
    std::vector<const char*> pointers;
    std::ranges::transform(words, std::back_inserter(pointers),
                           [](const std::string& word) { return word.c_str(); });
    const Result result =
        api_.hiprtcCompileProgram(created, static_cast<int>(pointers.size()), pointers.data());
    if (result != Result::success) {
      check_temporary_folder();
      const std::string log =
          fetch(created, api_.hiprtcGetProgramLogSize, api_.hiprtcGetProgramLog);
      fail(ErrorKind::compile, "hipRTC could not compile '{}' for {} ({}):\n{}", job.entry,
           job.target.name, api_.hiprtcGetErrorString(result), log.c_str());
    }
    return {.code = fetch(created, api_.hiprtcGetCodeSize, api_.hiprtcGetCode)};
  }

  std::string assembly(const CompileJob& job) override {
    const std::string code = compile(job).code;
    std::string text;
    const runtime::hsa::CodeObject object = runtime::hsa::read_code_object(code);
    for (const auto& kernel : object.kernels) {
      text +=
          fmt::format("; {} for {}: wave {}, {} bytes of LDS, {} bytes of scratch\n", kernel.name,
                      job.target.name, kernel.wave, kernel.shared_bytes, kernel.scratch_bytes);
    }
    for (const auto& function : runtime::hsa::read_functions(code)) {
      text += disassemble(function, job.target.name);
    }
    return text;
  }

 private:
  void check(Result result, std::string_view doing) const {
    if (result != Result::success) {
      fail(ErrorKind::compile, "hipRTC could not {}: {}", doing, api_.hiprtcGetErrorString(result));
    }
  }

  /// hipRTC kills the process when it is given a processor that it does not know.
  void require_target(const std::string& processor) const {
    std::size_t count = 0;
    check_comgr(api_.amd_comgr_get_isa_count(&count), "count its targets");
    for (std::size_t index = 0; index < count; ++index) {
      const char* isa = nullptr;
      check_comgr(api_.amd_comgr_get_isa_name(index, &isa), "list its targets");
      if (isa == std::string(kIsaPrefix) + processor) {
        return;
      }
    }
    fail(ErrorKind::unavailable, "the installed ROCm ({}) does not know target '{}'", path_,
         processor);
  }

  std::string fetch(Program* program, Result (*get_size)(Program*, std::size_t*),
                    Result (*get)(Program*, char*)) const {
    std::size_t size = 0;
    check(get_size(program, &size), "measure its output");
    std::string bytes(size, '\0');
    if (size != 0) {
      check(get(program, bytes.data()), "hand over its output");
    }
    return bytes;
  }

  std::string disassemble(const runtime::hsa::FunctionCode& function,
                          const std::string& processor) const {
    Disassembler disassembler;
    check_comgr(api_.amd_comgr_create_disassembly_info(
                    (std::string(kIsaPrefix) + processor).c_str(), Listing::read, Listing::print,
                    Listing::print_target, &disassembler),
                "make a disassembler");
    std::string text = fmt::format("\n{}:\n", function.name);
    Listing listing = {.function = function};
    const std::uint64_t end = function.address + function.bytes.size();
    for (std::uint64_t address = function.address, size = 0; address < end; address += size) {
      if (api_.amd_comgr_disassemble_instruction(disassembler, address, &listing, &size) !=
          ComgrStatus::success) {
        listing.line = "; not an instruction";
        size = 4;
      }
      text += fmt::format("  {:06x}  {}\n", address, listing.line);
    }
    api_.amd_comgr_destroy_disassembly_info(disassembler);
    return text;
  }

  Api api_;
  std::string path_;
  std::string identity_;
};

}  // namespace
}  // namespace hiprtc

Compiler& hiprtc_compiler() {
  static Immortal<hiprtc::HiprtcCompiler> compiler;
  return *compiler;
}

}  // namespace kiln::detail
