// Compiles GPU source for the emulator, with the host's C++ compiler.
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <ranges>

#include "base/environment.hpp"
#include "base/error.hpp"
#include "base/files.hpp"
#include "base/immortal.hpp"
#include "base/library.hpp"
#include "base/process.hpp"
#include "cache/key.hpp"
#include "embedded/emulator.hpp"
#include "jit/compilers/compiler.hpp"

namespace kiln::detail {
namespace {

constexpr std::size_t kMaxOutputBytes = std::size_t{1} << 30U;

/// A private folder that is removed with the object.
class ScratchFolder {
 public:
  ScratchFolder() {
    const std::string parent = environment("TMPDIR").value_or("/tmp");
    path_ = parent + "/kiln-XXXXXX";
    if (mkdtemp(path_.data()) == nullptr) {
      fail(ErrorKind::io, "the emulator can't make a temporary folder in {} (see TMPDIR): {}",
           parent, std::generic_category().message(errno));
    }
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  std::string file(std::string_view name) const { return fmt::format("{}/{}", path_, name); }

 private:
  std::string path_;
};

/// The compiler's path, then any words that came with it, as in CXX="ccache g++".
std::vector<std::string> find_compiler() {
  const char* variable = environment("KILN_CXX") ? "KILN_CXX" : "CXX";
  const std::optional<std::string> setting = environment(variable);
  const std::string command = setting.value_or("c++");
  if (std::optional<std::string> path = find_program(command)) {
    return {*std::move(path)};
  }
  std::vector<std::string> words;
  for (const auto word : std::views::split(command, ' ')) {
    if (!word.empty()) {
      words.emplace_back(word.begin(), word.end());
    }
  }
  if (std::optional<std::string> path = words.empty() ? std::nullopt : find_program(words[0])) {
    words[0] = *std::move(path);
    return words;
  }
  fail(ErrorKind::unavailable,
       "the emulator needs a C++ compiler, and '{}'{} was not found; install g++ or clang++, or "
       "name one in KILN_CXX",
       command, setting ? fmt::format(" (from {})", variable) : "");
}

std::string identity_of(const std::vector<std::string>& command) {
  const std::array texts = {embedded::emulator_abi, embedded::emulator_shim,
                            embedded::emulator_maths_shim, embedded::emulator_user_shim};
  std::string identity = "emulator " + cache::Key::of(texts).hex();
  for (const std::string& word : command) {
    const std::optional<std::string> program = find_program(word);
    identity += ' ';
    identity += program ? file_identity(*program) : word;
  }
  return identity;
}

bool is_identifier(std::string_view name) {
  return !name.empty() && std::ranges::all_of(name, [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_';
  });
}

std::string generated_unit(const CompileJob& job) {
  if (!is_identifier(job.entry)) {
    fail(ErrorKind::compile, "a kernel's name must be a C identifier, and '{}' is not", job.entry);
  }
  // Lines are counted as in the GPU's source, for the compiler's messages and the executor's.
  return fmt::format("{0}{1}#line 1 \"{2}\"\n{3}\nKILN_EMULATOR_EXPORT({2})\n",
                     embedded::emulator_abi, embedded::emulator_shim, job.entry, job.source);
}

std::string_view without_arguments(std::string_view name) {
  return name.substr(0, name.find('<'));
}

std::string user_unit(const CompileJob& job) {
  std::string unit =
      fmt::format("{}{}{}{}{}", embedded::emulator_abi, embedded::emulator_shim,
                  embedded::emulator_maths_shim, embedded::emulator_user_shim, job.source);
  if (job.entry.empty()) {
    return unit;
  }
  unit += "static const kiln_emulator::Variable kiln_emulator_variables[] = {";
  for (const std::string& name : job.user->variables) {
    unit += fmt::format("{{\"{0}\", (void*)&{0}, sizeof {0}}}, ", name);
  }
  return unit + fmt::format("{{}}}};\nKILN_EMULATOR_EXPORT_USER(\"{}\", {}, {})\n",
                            without_arguments(job.entry), job.user->has_launch_bounds, job.entry);
}

class EmulatorCompiler final : public Compiler {
 public:
  const std::string& identity() override { return identity_; }

  std::vector<std::string> options(const CompileJob& job) override {
    // Most kernels take longer to compile than to run, hence no optimisation and a bare link.
    return {"-std=c++17",
            "-O0",
            "-w",
            "-pipe",
            "-fPIC",
            "-ffp-contract=off",
            "-fno-exceptions",
            "-fno-rtti",
            "-fno-threadsafe-statics",
            "-fno-asynchronous-unwind-tables",
            "-fno-stack-protector",
            "-fvisibility=hidden",
            fmt::format("-DKILN_EMULATOR_WAVE={}", job.target.wave),
            fmt::format("-DKILN_EMULATOR_CUDA={:d}", job.target.backend == Backend::cuda)};
  }

  runtime::Binary compile(const CompileJob& job) override {
    runtime::Binary binary = {.code = run(job, {"-shared", "-nostdlib", "-s", "-lm"})};
    for (const std::string& name : wanted_names(job)) {
      note_symbol(binary, without_arguments(name));
    }
    return binary;
  }

  std::string assembly(const CompileJob& job) override { return run(job, {"-S"}); }

 private:
  std::string run(const CompileJob& job, std::initializer_list<const char*> mode) {
    const ScratchFolder folder;
    const std::string source = folder.file("kernel.cpp");
    const std::string output = folder.file("kernel.out");
    write_file(source, job.user != nullptr ? user_unit(job) : generated_unit(job),
               {.durable = false});
    if (job.user != nullptr) {
      for (const SourceFile& header : job.user->headers) {
        write_file(folder.file(header.name), header.text, {.durable = false});
      }
    }

    std::vector<std::string> command = command_;
    std::ranges::move(options(job), std::back_inserter(command));
    command.insert(command.end(), {source, "-o", output});
    command.insert(command.end(), mode.begin(), mode.end());
    const ProcessResult result = run_process(command);
    if (!result.succeeded || access(output.c_str(), F_OK) != 0) {
      fail(ErrorKind::compile, "{} failed on kernel {} for emu:{}:\n{}", command_.front(),
           job.entry, job.target.name, result.output);
    }
    return read_file(output, kMaxOutputBytes);
  }

  std::vector<std::string> command_ = find_compiler();
  std::string identity_ = identity_of(command_);
};

}  // namespace

Compiler& emulator_compiler() {
  static const Immortal<EmulatorCompiler> compiler;
  return *compiler;
}

}  // namespace kiln::detail
