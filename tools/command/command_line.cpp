// The only file that includes CLI11, which is slow to compile.
#include "tools/command/command_line.hpp"

#include <fmt/core.h>
#include <CLI/CLI.hpp>

#include <sstream>

#include "tools/command/service_flags.hpp"
#include "tools/command/words.hpp"

namespace kiln::command {
namespace {

constexpr const char* kEnvironment = R"(Environment:
  KILN_DEVICE      the default device
  KILN_CACHE_DIR   where compiled kernels are kept
  KILN_CACHE_SIZE  how much of them, such as 512M
  KILN_SERVER      a `kiln serve` to get them from
  KILN_TUNING_DIR  where tuning results are kept
  KILN_RECORD      a .kuse file in which to record calls, for compile
  KILN_LOG         how much to log on standard error, such as debug
  KILN_NO_COMPILE  1 makes any compilation an error

The exit status is 0, 1 for a failure, or 2 for a malformed command line.)";

/// A flag that takes one word each time, so that it never swallows a NAME=VALUE that follows.
CLI::Option* add_repeatable(CLI::App& app, const std::string& flag, std::vector<std::string>& words,
                            const std::string& help) {
  return app.add_option(flag, words, help)->allow_extra_args(false);
}

CLI::App& add_subcommand(CLI::App& app, const std::string& name, const std::string& help,
                         Options& options) {
  CLI::App& subcommand = *app.add_subcommand(name, help);
  subcommand.add_flag("--json", options.json, "Print one JSON object");
  return subcommand;
}

void add_program(CLI::App& app, Options& options, Words& words) {
  app.add_option("program", options.program,
                 "A .kiln file, and a function of it (default: the last)")
      ->type_name("FILE[:FUNC]")
      ->required();
  add_repeatable(app, "--dim", words.dimensions, "The size of a named dimension")
      ->type_name("NAME=SIZE");
  app.add_flag("--fast-math", options.fast_math, "Trade exact rounding for speed");
}

void add_check(const std::string& name, Checks& checks) {
  if (name == "all") {
    checks = Checks::all();
  } else if (name == "bounds") {
    checks.bounds = true;
  } else if (name == "overflow") {
    checks.overflow = true;
  } else {
    throw UsageError(
        fmt::format("--checked: expected bounds, overflow or all, but found '{}'", name));
  }
}

void add_checks(CLI::App& app, Options& options) {
  app.add_flag("--checked{all}")
      ->description("Check in the kernels: all, or with =bounds or =overflow just that")
      ->each([&options](const std::string& name) { add_check(name, options.checks); })
      ->delimiter(',');
}

void add_inputs(CLI::App& app, Options& options, Words& words) {
  app.add_option("values", words.values, "An argument: NAME=X.npy or NAME=NUMBER")
      ->type_name("NAME=VALUE");
  add_repeatable(app, "--inputs", options.input_files, "Take other arguments, by name, from here")
      ->type_name("X.safetensors");
  app.add_flag("--random", options.random, "Draw the arguments that are not given");
  app.add_option("--seed", words.seed, "The seed for drawing them (default: 0)")->type_name("N");
  app.add_option_function<std::string>(
         "--device", [&options](const std::string& name) { options.device = name; },
         "cpu, cuda:N, hip:N or emu:TARGET (default: the first GPU, else the CPU)")
      ->type_name("NAME");
}

void add_bundle(CLI::App& app, Options& options) {
  app.add_option_function<std::string>(
         "--bundle", [&options](const std::string& file) { options.bundle = file; },
         "Take the kernels from here. With no source, name X.kpack[:FUNC] as the program")
      ->type_name("X.kpack");
}

void add_run(CLI::App& app, Options& options, Words& words) {
  CLI::App& run = add_subcommand(app, "run", "Run a program", options);
  add_program(run, options, words);
  add_checks(run, options);
  add_inputs(run, options, words);
  add_bundle(run, options);
  add_repeatable(run, "-o,--output", options.outputs,
                 "One X.npy for each result, or one X.safetensors for all")
      ->type_name("FILE");
  run.add_flag("--check", options.check, "Compare the results with the reference interpreter's");
  run.footer(R"(Without -o, it prints a summary of each result.

Examples:
  kiln run norm.kiln x=x.npy w=w.npy eps=1e-6 -o y.npy
  kiln run model.kiln:block --inputs weights.safetensors x=x.npy -o out.safetensors
  kiln run norm.kiln --random --dim N=512 --check --device cpu)");
}

void add_kernel_flags(CLI::App& app, Options& options) {
  add_repeatable(app, "-D", options.defines, "A macro, for a .cu or .hip file")
      ->type_name("NAME[=VALUE]");
  add_repeatable(app, "-I", options.include_folders, "A folder of headers, for a .cu or .hip file")
      ->type_name("FOLDER");
}

void add_emit(CLI::App& app, Options& options, Words& words) {
  CLI::App& emit = add_subcommand(app, "emit", "Show a stage of compilation", options);
  add_program(emit, options, words);
  add_checks(emit, options);
  add_kernel_flags(emit, options);
  emit.add_option("--target", options.target,
                  "cpu, cpu:x86-64-v3, sm_80, sm_90a, gfx942, ... (default: cpu)")
      ->type_name("NAME");
  emit.add_option("--stage", options.stage, "What to show (default: plan)")
      ->type_name("STAGE")
      ->check(CLI::IsMember({"ir", "plan", "source", "asm"}));
  emit.footer(R"(Stages:
  ir      the graph of primitives, as program text
  plan    each kernel's operations and schedule, and why any fusion was refused
  source  CUDA, HIP or LLVM IR
  asm     PTX, or AMD or CPU assembly

It needs no device. Without --dim, it shows the variant that serves any size.

FILE may also be a .cu or .hip file, and FUNC a kernel such as 'scale<float>'. Its plan is the
parameters of each kernel, and it has no ir.

Example:
  kiln emit norm.kiln --target sm_90a --stage source --dim N=8192)");
}

void add_compile(CLI::App& app, Options& options, Words& words) {
  CLI::App& compile = add_subcommand(app, "compile", "Compile ahead of time, to a bundle", options);
  compile
      .add_option(
          "files", options.compile.files,
          "Programs, .cu and .hip kernels, .kuse records, and tuning results or their folder")
      ->type_name("FILE[:FUNC]")
      ->required();
  add_repeatable(compile, "--target", options.compile.targets,
                 "cpu, cpu:x86-64-v3, sm_80, sm_90a, gfx942, ... (default: the records')")
      ->type_name("NAME")
      ->delimiter(',');
  add_repeatable(compile, "--dim", words.ranges, "The sizes that a named dimension may have")
      ->type_name("NAME=MIN..MAX");
  add_repeatable(compile, "--in-place", words.in_place,
                 "Also for calls in which this result overwrites this argument, counting from 0")
      ->type_name("RESULT=ARGUMENT");
  add_kernel_flags(compile, options);
  add_repeatable(compile, "--variable", options.compile.variables,
                 "A variable of the kernels' that the host is to read or write")
      ->type_name("NAME");
  compile.add_flag("--fast-math", options.fast_math, "Trade exact rounding for speed");
  compile.add_option("-o,--output", options.compile.output, "The bundle to write")
      ->type_name("X.kpack")
      ->required();
  compile.footer(
      R"(It needs no device. Without :FUNC, it takes every function of a file that can run.

Example:
  kiln compile norm.kiln --target sm_90a --target gfx942 --dim N=1..8192 -o norm.kpack)");
}

void add_inspect(CLI::App& app, Options& options) {
  add_subcommand(app, "inspect", "Check a bundle, and list what it holds", options)
      .add_option_function<std::string>(
          "bundle", [&options](const std::string& file) { options.bundle = file; }, "The bundle")
      ->type_name("X.kpack")
      ->required();
}

void add_bench(CLI::App& app, Options& options, Words& words) {
  CLI::App& bench = add_subcommand(app, "bench", "Time a program", options);
  add_program(bench, options, words);
  add_checks(bench, options);
  add_inputs(bench, options, words);
  add_bundle(bench, options);
  bench.footer(
      R"(Arguments that are not given are drawn, with or without --random. Calls are timed by the
device, and take turns among copies of the data so that it comes from memory and not from a cache.

Example:
  kiln bench norm.kiln --dim N=8192)");
}

void add_profile(CLI::App& app, Options& options, Words& words) {
  CLI::App& profile = add_subcommand(app, "profile", "Time each kernel of a program", options);
  add_program(profile, options, words);
  add_inputs(profile, options, words);
  add_bundle(profile, options);
  profile.add_option("--calls", options.profile.calls, "How many calls to record (default: 10)")
      ->type_name("N")
      ->check(CLI::Range(1, 100'000));
  profile.add_option("--trace", options.profile.trace, "Write a trace that Perfetto opens")
      ->type_name("X.json");
  profile.add_option("--html", options.profile.html, "Write a report, with graphs, as one page")
      ->type_name("X.html");
  profile.footer(
      R"(Arguments that are not given are drawn. Each call has the same data, which may stay in a cache.

Example:
  kiln profile block.kiln --dim N=4096 --html block.html)");
}

void add_tune(CLI::App& app, Options& options, Words& words) {
  CLI::App& tune = add_subcommand(app, "tune", "Find and store the fastest schedules", options);
  add_program(tune, options, words);
  add_inputs(tune, options, words);
  tune.add_option_function<std::string>(
          "--candidates", [&words](const std::string& count) { words.candidates = count; },
          "How many schedules to try for each matmul, from the likeliest (default: 16)")
      ->type_name("N");
  tune.footer(
      R"(It checks and times each schedule on scratch data, and shows its progress on standard error.
Later runs on the same kind of card use the winners. Arguments that are not given are drawn.

Example:
  kiln tune layer.kiln --dim M=4096)");
}

std::string expected_subcommand(const CLI::App& app) {
  const std::vector<const CLI::App*> all = app.get_subcommands({});
  std::string text = "expected a subcommand: " + all.front()->get_name();
  for (std::size_t i = 1; i < all.size(); ++i) {
    text += (i + 1 < all.size() ? ", " : " or ") + all[i]->get_name();
  }
  return text;
}

}  // namespace

Request parse_command_line(int argc, const char* const* argv) {
  Request request;
  Words words;
  CLI::App app("Compiles tensor programs into fused kernels for GPUs and the CPU.", "kiln");
  app.set_version_flag("--version", "kiln " KILN_VERSION, "Print the version and exit");
  app.require_subcommand(0, 1);
  add_run(app, request.options, words);
  add_emit(app, request.options, words);
  add_compile(app, request.options, words);
  add_inspect(app, request.options);
  add_tune(app, request.options, words);
  add_bench(app, request.options, words);
  add_profile(app, request.options, words);
  add_subcommand(app, "devices", "List the devices, and why a back end has none", request.options);
  add_cache_flags(add_subcommand(app, "cache", "Show, check or trim the cache", request.options),
                  request.options);
  add_serve_flags(
      add_subcommand(app, "serve", "Compile and run programs over HTTP", request.options),
      request.options);
  app.footer(kEnvironment);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help_or_version) {
    std::ostringstream answer;
    app.exit(help_or_version, answer, answer);
    return {.answer = answer.str()};
  } catch (const CLI::ParseError& error) {
    if (app.get_subcommands().empty() && argc > 1) {
      throw UsageError(fmt::format("{}, but found '{}'", expected_subcommand(app), argv[1]));
    }
    throw UsageError(error.what());
  }
  if (app.get_subcommands().empty()) {
    throw UsageError(expected_subcommand(app));
  }
  request.subcommand = app.get_subcommands().front()->get_name();
  read_words(words, request);
  return request;
}

}  // namespace kiln::command
