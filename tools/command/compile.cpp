#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <filesystem>

#include "base/byte_size.hpp"
#include "base/error.hpp"
#include "base/files.hpp"
#include "jit/bundle/bundle_state.hpp"
#include "tools/command/program.hpp"
#include "tools/command/subcommands.hpp"

namespace kiln::command {
namespace {

constexpr std::size_t kMaxInputBytes = std::size_t{1} << 30;

/// One line on standard error, if that is a terminal. It is wiped at the end.
class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { draw(""); }

  void show(const CompileProgress& progress) const {
    constexpr std::int64_t kWidth = 30;
    if (progress.kernels == 0) {
      return draw(fmt::format("finding variants: {}", progress.variants));
    }
    draw(fmt::format("[{:<{}}] {} of {} kernels",
                     std::string(kWidth * progress.ready / progress.kernels, '#'), kWidth,
                     progress.ready, progress.kernels));
  }

 private:
  void draw(const std::string& line) const {
    if (is_terminal_) {
      static_cast<void>(std::fprintf(stderr, "\x1b[K%s\r", line.c_str()));
    }
  }

  bool is_terminal_ = isatty(STDERR_FILENO) == 1;
};

/// A folder stands for the tuning results in it.
std::vector<std::string> files_named(const std::string& word) {
  std::error_code ignored;
  if (!std::filesystem::is_directory(word, ignored)) {
    return {word};
  }
  std::vector<std::string> files;
  for (const auto& entry : std::filesystem::directory_iterator(word)) {
    if (entry.path().extension() == ".json") {
      files.push_back(entry.path());
    }
  }
  if (files.empty()) {
    fail(ErrorKind::io, "{}: the folder holds no tuning result", word);
  }
  std::ranges::sort(files);
  return files;
}

// Compiling may take minutes, so what would stop the writing is found first.
void check_destination(const std::string& output, std::span<const BundleInput> inputs) {
  std::error_code ignored;
  for (const BundleInput& input : inputs) {
    if (std::filesystem::equivalent(output, input.file_name, ignored)) {
      fail(ErrorKind::argument, "{}: the bundle would overwrite one of its inputs", output);
    }
  }
  const std::filesystem::path folder = std::filesystem::path(output).parent_path();
  if (!folder.empty() && !std::filesystem::is_directory(folder, ignored)) {
    fail(ErrorKind::io, "{}: there is no folder {}", output, folder.string());
  }
}

void warn_of_open_dimensions(const bundle::Index& index) {
  for (const bundle::StoredFunction& function : index.functions) {
    for (const bundle::StoredFunction::Dimension& dimension : function.dimensions) {
      if (!dimension.min && !function.text_digest.empty()) {
        fmt::print(stderr, "note: {} takes any {}, and is faster with --dim {}=MIN..MAX\n",
                   function.name, dimension.name, dimension.name);
      }
    }
  }
}

}  // namespace

Report compile(const Options& options) {
  const auto start = std::chrono::steady_clock::now();
  KernelOptions kernel = kernel_options(options);
  kernel.variables = options.compile.variables;
  std::vector<BundleInput> inputs;
  for (const std::string& word : options.compile.files) {
    for (const std::string& found : files_named(word)) {
      auto [file, function] = split_program_word(found);
      inputs.push_back({read_file(file, kMaxInputBytes), file, function, kernel});
    }
  }
  const std::string& output = options.compile.output;
  check_destination(output, inputs);

  CompileProgress made;
  std::string bytes;
  {
    const ProgressBar bar;
    BundleOptions wanted = {.targets = options.compile.targets, .fast_math = options.fast_math};
    for (const auto& [name, range] : options.compile.ranges) {
      wanted.dimensions[name] = {range.first, range.second};
    }
    for (const auto& [result, argument] : options.compile.in_place) {
      wanted.in_place.push_back({result, argument});
    }
    wanted.progress = [&](const CompileProgress& progress) { bar.show(made = progress); };
    bytes = compile_bundle(inputs, wanted);
  }
  const Bundle bundle = Bundle::from_bytes(bytes, output);
  write_file(output, bytes);
  warn_of_open_dimensions(detail::BundleState::of(bundle).contents().index());

  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  const Statistics counts = statistics();
  return {
      .text = fmt::format("{}: {} for {}; variants: {}, kernels: {} ({} compiled), {:.1f} s\n",
                          output, format_byte_size(bytes.size()), fmt::join(bundle.targets(), ", "),
                          made.variants, made.kernels, counts.compiled, elapsed.count()),
      .json = {{"file", output},
               {"bytes", bytes.size()},
               {"targets", bundle.targets()},
               {"functions", bundle.functions()},
               {"custom_kernels", bundle.kernels()},
               {"variants", made.variants},
               {"kernels", made.kernels},
               {"compiled", counts.compiled},
               {"cache_hits", counts.cache_hits},
               {"seconds", elapsed.count()}}};
}

}  // namespace kiln::command
