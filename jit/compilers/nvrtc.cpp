// CUDA source to a cubin and PTX.
#include <fmt/format.h>
#include <glob.h>

#include <algorithm>
#include <array>
#include <clocale>
#include <filesystem>
#include <mutex>
#include <optional>
#include <utility>

#include "base/environment.hpp"
#include "base/error.hpp"
#include "base/immortal.hpp"
#include "base/library.hpp"
#include "base/log.hpp"
#include "jit/compilers/compiler.hpp"
#include "jit/compilers/exit_gate.hpp"
#include "jit/compilers/nvrtc_api.hpp"
#include "runtime/cuda/driver.hpp"

namespace kiln::detail {
namespace {

using nvrtc::Result;
using Version = std::pair<int, int>;

/// Where NVIDIA's packages on PyPI put the library in a Python environment.
void add_python_folders(const std::string& prefix, std::vector<std::string>& folders) {
  const std::string pattern = prefix + "/lib/python3*/site-packages/nvidia/{cu13,cuda_nvrtc}/lib";
  glob_t found = {};
  if (glob(pattern.c_str(), GLOB_BRACE, nullptr, &found) == 0) {
    folders.insert(folders.end(), found.gl_pathv, found.gl_pathv + found.gl_pathc);
  }
  globfree(&found);
}

std::vector<std::string> chosen_nvrtc_folders() {
  std::vector<std::string> folders;
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    if (const auto root = environment(variable)) {
      folders.insert(folders.end(), {*root + "/lib64", *root + "/lib"});
    }
  }
  return folders;
}

std::vector<std::string> usual_nvrtc_folders() {
  std::vector<std::string> folders = {"", "/usr/local/cuda/lib64",
                                      own_folder() + "/../deps/cuda/lib"};
  for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    if (const auto prefix = environment(variable)) {
      folders.push_back(*prefix + "/lib");
      add_python_folders(*prefix, folders);
    }
  }
  // Kiln's own wheel is beside NVIDIA's, whether or not its environment has been activated.
  if (const std::string own = own_folder(); own.ends_with("/site-packages/kiln/lib")) {
    add_python_folders(own + "/../../../../..", folders);
  }
  return folders;
}

Library open_nvrtc() {
  const std::array<std::string, 2> names = {"libnvrtc.so.13", "libnvrtc.so.12"};
  // A driver for CUDA 12 loads nothing that NVRTC 13 compiles.
  const bool prefers_12 = cuda::installed_driver_version() / 1000 == 12;
  std::vector<std::string> candidates;
  for (const std::vector<std::string>& folders : {chosen_nvrtc_folders(), usual_nvrtc_folders()}) {
    std::vector<std::string> paths = Library::candidates(names, folders);
    if (prefers_12) {
      std::ranges::stable_partition(
          paths, [&](const std::string& path) { return path.ends_with(names[1]); });
    }
    candidates.insert(candidates.end(), paths.begin(), paths.end());
  }
  return Library::open("NVRTC, the CUDA toolkit's compiler (CUDA_HOME says where it is),",
                       candidates);
}

/// Early releases of NVRTC 12 leave the whole process with the numbers of the "C" locale. This puts
/// the host's back. Compiles take turns meanwhile, so that none has its locale changed under it.
class NumericLocaleKeeper {
 public:
  explicit NumericLocaleKeeper(std::mutex& turns)
      : turn_(turns), hosts_(std::setlocale(LC_NUMERIC, nullptr)) {}
  NumericLocaleKeeper(const NumericLocaleKeeper&) = delete;
  NumericLocaleKeeper& operator=(const NumericLocaleKeeper&) = delete;
  ~NumericLocaleKeeper() { std::setlocale(LC_NUMERIC, hosts_.c_str()); }

 private:
  std::scoped_lock<std::mutex> turn_;
  std::string hosts_;
};

void check_nvrtc(const nvrtc::Api& api, Result result) {
  if (result != Result::success) {
    fail(ErrorKind::compile, "NVRTC failed: {}", api.nvrtcGetErrorString(result));
  }
}

/// One run of the compiler.
class Compilation {
 public:
  Compilation(const nvrtc::Api& api, const CompileJob& job) : api_(api) {
    const HeaderTable headers(job);
    check(api.nvrtcCreateProgram(&program_, job.source.c_str(), "kernel.cu", headers.count(),
                                 headers.texts.data(), headers.names.data()));
  }
  Compilation(const Compilation&) = delete;
  Compilation& operator=(const Compilation&) = delete;
  ~Compilation() { api_.nvrtcDestroyProgram(&program_); }

  Result run(const std::vector<std::string>& options) {
    std::vector<const char*> pointers(options.size());
    std::ranges::transform(options, pointers.begin(), &std::string::c_str);
    return api_.nvrtcCompileProgram(program_, static_cast<int>(pointers.size()), pointers.data());
  }

  /// Before `run`, for each name whose `symbol` will be asked for.
  void want(const std::string& name) {
    check(api_.nvrtcAddNameExpression(program_, ("&" + name).c_str()));
  }

  std::string symbol(const std::string& name) const {
    const char* lowered = nullptr;
    check(api_.nvrtcGetLoweredName(program_, ("&" + name).c_str(), &lowered));
    return lowered;
  }

  std::string log() const { return text(api_.nvrtcGetProgramLogSize, api_.nvrtcGetProgramLog); }
  std::string ptx() const { return text(api_.nvrtcGetPTXSize, api_.nvrtcGetPTX); }

  /// Empty if the architecture was a virtual one.
  std::string cubin() const { return bytes(api_.nvrtcGetCUBINSize, api_.nvrtcGetCUBIN); }

 private:
  using GetSize = Result(nvrtc::Program, std::size_t*);
  using Get = Result(nvrtc::Program, char*);

  void check(Result result) const { check_nvrtc(api_, result); }

  std::string bytes(GetSize* get_size, Get* get) const {
    std::size_t size = 0;
    check(get_size(program_, &size));
    std::string output(size, '\0');
    if (size > 0) {
      check(get(program_, output.data()));
    }
    return output;
  }

  std::string text(GetSize* get_size, Get* get) const {
    std::string output = bytes(get_size, get);
    output.erase(output.find_last_not_of('\0') + 1);
    return output;
  }

  const nvrtc::Api& api_;
  nvrtc::Program program_ = nullptr;
};

class NvrtcCompiler final : public Compiler {
 public:
  NvrtcCompiler() : library_(open_nvrtc()) {
#define KILN_BIND(symbol, type) library_.bind(api_.symbol, #symbol);
    KILN_NVRTC_ENTRY_POINTS(KILN_BIND)
#undef KILN_BIND
    int count = 0;
    check_nvrtc(api_, api_.nvrtcVersion(&version_.first, &version_.second));
    check_nvrtc(api_, api_.nvrtcGetNumSupportedArchs(&count));
    name_ = fmt::format("NVRTC {}.{}", version_.first, version_.second);
    if (count <= 0) {
      fail(ErrorKind::unavailable, "{} ({}) lists no architecture", name_, library_.path());
    }
    generations_.resize(count);
    check_nvrtc(api_, api_.nvrtcGetSupportedArchs(generations_.data()));
    identity_ = fmt::format("{} {}", name_, library_.identity());
    gate_.close_at_exit();
    logging::debug("loaded {} from {}", name_, library_.path());
  }

  const std::string& identity() override { return identity_; }

  std::vector<std::string> options(const CompileJob& job) override {
    std::vector<std::string> options = {"--gpu-architecture=" + architecture(job.target),
                                        "--std=c++17",
                                        "--device-as-default-execution-space",
                                        "--ftz=false",
                                        fmt::format("--fmad={}", job.fast_math),
                                        fmt::format("--prec-div={}", !job.fast_math),
                                        fmt::format("--prec-sqrt={}", !job.fast_math)};
    // It leaves out textures and the device runtime, which users may want.
    if (version_ >= Version(12, 4) && job.user == nullptr) {
      options.emplace_back("--minimal");
    }
    if (version_ >= Version(12, 9)) {
      // NVRTC's own cache would start the driver, and store what Kiln stores anyway.
      options.emplace_back("--no-cache");
    }
    return options;
  }

  runtime::Binary compile(const CompileJob& job) override {
    const ExitGate::Pass pass(gate_);
    std::call_once(builtins_loaded_, [this] { load_builtins(); });
    std::optional<NumericLocaleKeeper> locale;
    if (version_ < Version(12, 4)) {
      locale.emplace(locale_turns_);
    }
    Compilation compilation(api_, job);
    const std::vector<std::string> names = wanted_names(job);
    for (const std::string& name : names) {
      compilation.want(name);
    }
    std::vector<std::string> words = options(job);
    if (job.user != nullptr) {
      for (const std::string& folder : job.user->toolkit_folders) {
        words.push_back("--include-path=" + folder);
      }
    }
    const Result result = compilation.run(words);
    if (result != Result::success) {
      fail(ErrorKind::compile, "{} could not compile {} for {} ({}):\n{}", name_, job.entry,
           job.target.name, api_.nvrtcGetErrorString(result), compilation.log());
    }
    runtime::Binary binary = {.code = compilation.cubin(), .portable = compilation.ptx()};
    for (const std::string& name : names) {
      note_symbol(binary, compilation.symbol(name));
    }
    return binary;
  }

  std::string assembly(const CompileJob& job) override {
    runtime::Binary binary = compile(job);
    take_symbols(binary);
    return binary.portable;
  }

  /// Those that came with this NVRTC are preferred, since another release's may not compile.
  std::vector<std::string> toolkit_folders() override {
    const std::filesystem::path root =
        std::filesystem::path(library_.path()).parent_path().parent_path();
    std::vector<std::filesystem::path> candidates = {root / "include",
                                                     root.parent_path() / "cuda_runtime/include"};
    for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
      if (const auto home = environment(variable)) {
        candidates.emplace_back(*home + "/include");
      }
    }
    candidates.insert(candidates.end(), {"/usr/local/cuda/include", "/usr/include"});
    std::error_code ignored;
    for (const std::filesystem::path& folder : candidates) {
      if (std::filesystem::exists(folder / "cuda_fp16.h", ignored)) {
        // CUB and libcu++ are in the folder itself up to CUDA 12, but for the packages on PyPI.
        return {folder, folder / "cccl", folder / "../../cuda_cccl/include"};
      }
    }
    return {};
  }

 private:
  std::string architecture(const Target& target) const {
    const auto later = std::ranges::upper_bound(generations_, target.generation);
    if (later != generations_.begin()) {
      const int nearest = *std::prev(later);
      if (nearest == target.generation) {
        return target.name;
      }
      // PTX runs on any later GPU, but can't hold what a suffix would have unlocked.
      if (!target.name.ends_with('a')) {
        logging::warn_once(target.name, "{} does not know {}, so it gets PTX for compute_{}", name_,
                           target.name, nearest);
        return fmt::format("compute_{}", nearest);
      }
    }
    fail(ErrorKind::unavailable, "{} can't compile for {}; it knows sm_{}", name_, target.name,
         fmt::join(generations_, ", sm_"));
  }

  /// NVRTC asks the loader for its companion library by name, which fails if the two are in a
  /// folder that the loader does not search, unless the companion is loaded already.
  void load_builtins() const {
    std::filesystem::path path = library_.path();
    path.replace_filename(
        fmt::format("libnvrtc-builtins.so.{}.{}", version_.first, version_.second));
    std::error_code ignored;
    if (std::filesystem::exists(path, ignored)) {
      Library::open("NVRTC's library of built-in functions", std::array{path.string()});
    }
  }

  Library library_;
  ExitGate gate_{"NVRTC"};
  nvrtc::Api api_;
  Version version_;
  std::string name_;
  std::string identity_;
  std::vector<int> generations_;  ///< In ascending order.
  std::once_flag builtins_loaded_;
  std::mutex locale_turns_;
};

}  // namespace

Compiler& nvrtc_compiler() {
  static const Immortal<NvrtcCompiler> compiler;
  return *compiler;
}

}  // namespace kiln::detail
