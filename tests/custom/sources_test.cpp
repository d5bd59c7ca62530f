// Finding kernels and headers, the cache's key, and errors.
#include <doctest/doctest.h>
#include <fmt/format.h>

#include <set>
#include <thread>

#include "jit/custom/access.hpp"
#include "jit/custom/declarations.hpp"
#include "jit/custom/includes.hpp"
#include "jit/custom/kernel_state.hpp"
#include "tests/conformance/custom_kernels.hpp"
#include "tests/support/failures.hpp"
#include "tests/support/kernel_parameters.hpp"

namespace kiln::test {
namespace {

int answer_of(const Kernel& kernel) {
  const Tensor answer = tensor_with<int>({-1});
  kernel.launch({1, 1}, {answer});
  return items_in<int>(answer)[0];
}

template <class Action>
std::int64_t compiles_in(const Action& action) {
  const std::int64_t before = statistics().compiled;
  action();
  return statistics().compiled - before;
}

TEST_CASE("a header that a header includes is in the key, and no path is") {
  const EmptyCache cache;
  const TemporaryFolder folder;
  const std::filesystem::path first = folder / "first";
  make_folders(first / "library/deep");
  write_file(first / "main.cu", "#include \"near.h\"\n__global__ void k(int* x) { *x = kValue; }");
  write_file(first / "near.h", "#pragma once\n#include <deep/outer.h>\n#include <deep/inner.h>\n");
  write_file(first / "library/deep/outer.h",
             "#include \"../deep/inner.h\"\n#include \"../../near.h\"");
  const std::filesystem::path inner = first / "library/deep/inner.h";
  write_file(inner, "#pragma once\nconstexpr int kValue = 1;");
  const auto run_in = [](const std::filesystem::path& root) {
    return answer_of(Kernel::load(root / "main.cu", "", {.include_folders = {root / "library"}}));
  };
  CHECK(compiles_in([&] { CHECK(run_in(first) == 1); }) == 1);

  const auto time = std::filesystem::last_write_time(inner);
  write_file(inner, "#pragma once\nconstexpr int kValue = 2;");
  std::filesystem::last_write_time(inner, time);
  CHECK(compiles_in([&] { CHECK(run_in(first) == 2); }) == 1);

  std::filesystem::rename(first, folder / "second");
  CHECK(compiles_in([&] { CHECK(run_in(folder / "second") == 2); }) == 0);

  for (const char* target : {"sm_80", "gfx942"}) {
    if (has_compiler(parse_target(target))) {
      const Kernel kernel = Kernel::load(folder / "second/main.cu", "",
                                         {.include_folders = {folder / "second/library"}});
      CHECK(parameters_of(kernel, target).at(0).type_name() == "i32*");
    }
  }
}

TEST_CASE("a header in the current folder, which is in no key, is not found") {
  use_temporary_cache();
  const TemporaryFolder folder;
  write_file(folder / "stray.h", "");
  const std::filesystem::path before = std::filesystem::current_path();
  std::filesystem::current_path(folder.path());
  const Kernel kernel = Kernel::parse("#include \"stray.h\"\n__global__ void k() {}");
  for (const char* target : {"emu:sm_80", "sm_80", "gfx942"}) {
    if (has_compiler(custom::kernel_target(target))) {
      check_fails(ErrorKind::compile, "kernel.cu:1:", [&] { kernel.compile(target); });
    }
  }
  std::filesystem::current_path(before);
}

TEST_CASE("every option is in the key") {
  const std::vector<KernelOptions> all = {{},
                                          {.template_arguments = {"1"}},
                                          {.defines = {{"A", "1"}}},
                                          {.defines = {{"A", "2"}}},
                                          {.headers = {{"a.h", "1"}}},
                                          {.headers = {{"a.h", "2"}}},
                                          {.variables = {"v"}},
                                          {.fast_math = true}};
  std::set<std::string> texts;
  for (const KernelOptions& options : all) {
    const Kernel kernel = Kernel::parse("#include \"a.h\"\n__global__ void k() {}", "", options);
    const custom::Source& source = *detail::KernelAccess::state(kernel).source();
    texts.insert(custom::translation_unit(source, emulated_target("sm_80")).text);
  }
  CHECK(texts.size() == all.size());
}

TEST_CASE("the toolkit's headers are hashed through their includes") {
  std::set<std::string> digests;
  for (const char* contents : {"1", "2", "1"}) {
    const TemporaryFolder folder;
    write_file(folder / "outer.h", "#include <inner.h>");
    write_file(folder / "inner.h", contents);
    digests.insert(custom::toolkit_digest(std::array<std::string, 1>{"outer.h"},
                                          std::array<std::string, 1>{folder.path()}));
  }
  CHECK(digests.size() == 2);
}

TEST_CASE("kernels and their parameters' names are read through comments and literals") {
  std::vector<std::string> found;
  for (const custom::Definition& kernel : custom::find_kernels(R"source(
    // __global__ void commented() {} \
       __global__ void continued() {}
    #define MAKE(name) __global__ void name() {}
    const char* text = R"x(__global__ void quoted() {})x"; int big = 1'000; char c = '{';
    __global__ void declared(int a);
    namespace a::b { namespace { extern "C" {
    static __global__ void __launch_bounds__(f(1, 2)) first(
        const float* __restrict__ x, unsigned int, kiln::View<const T, (2 > 1)> v, a::Type,
        int (*table)[4], float4 last[], long long n = g(1, 2)) { if (x) { } }
    }}}
    template <class T, int N = (1 > 2)> __global__ void second(void) noexcept {}
  )source")) {
    found.push_back(fmt::format("{} {} [{}] {}", kernel.name, kernel.is_template,
                                fmt::join(kernel.parameter_names, ","), kernel.launch_bounds));
  }
  CHECK(found ==
        std::vector<std::string>{"a::b::first false [x,,v,,,last,n] (f(1, 2))", "second true [] "});
}

TEST_CASE("text that could leave its place in the source is refused") {
  const auto refuses = [](const char* words, const char* name, const KernelOptions& options) {
    check_fails(ErrorKind::argument, words, [&] {
      Kernel::parse("__global__ void a() {} __global__ void b() {}", name, options);
    });
  };
  refuses("kernel.cu: there are 2 kernels, so name one: a, b", "", {});
  refuses("must be a C++ name", "a; int b", {});
  refuses("must be a C++ name", "a", {.defines = {{"A B", "1"}}});
  refuses("must be a C++ name", "a", {.variables = {"x[0]"}});
  refuses("must be one line", "a", {.defines = {{"A", "1\n#error"}}});
  refuses("must be one line", "a", {.defines = {{"A", "1\\"}}});
  refuses("must be one line", "a", {.template_arguments = {"int\n"}});
  refuses("twice", "a<int>", {.template_arguments = {"int"}});
  check_fails(ErrorKind::argument, "no __global__ function", [] { Kernel::parse(""); });
  check_fails(ErrorKind::syntax, "zero byte", [] { Kernel::parse(std::string_view("a\0b", 3)); });
  check_fails(ErrorKind::io, "missing.cu", [] { Kernel::load("missing.cu"); });
}

TEST_CASE("each compiler's error starts with the user's file, line and column") {
  use_temporary_cache();
  const TemporaryFolder folder;
  const std::string header = folder / "it's here.h";
  write_file(header, "\xef\xbb\xbf// One.\r\n__device__ int f() {\r\n  return 1 + oops;\r\n}");
  const Kernel broken = Kernel::parse(
      "#include HEADER\n__global__ void k() {}", "",
      {.defines = {{"HEADER", "\"it's here.h\""}}, .include_folders = {folder.path()}});
  const Kernel misnamed = Kernel::parse("template <class T> __global__ void k(T) {}", "k");
  const Kernel lacking = Kernel::parse("\n#include \"absent.h\"\n__global__ void k() {}", "",
                                       {.file_name = "a \"quoted\" name"});
  for (const char* target : {"emu:sm_80", "sm_80", "gfx942"}) {
    INFO(target);
    if (!has_compiler(custom::kernel_target(target))) {
      continue;
    }
    const auto message_of = [&](const Kernel& kernel) -> std::string {
      try {
        kernel.compile(target);
      } catch (const Error& error) {
        CHECK(error.kind() == ErrorKind::compile);
        return error.what();
      }
      return "it compiled";
    };
    std::string message = message_of(broken);
    CHECK_MESSAGE(message.starts_with(header + ":3:14: error: "), message);
    CHECK_MESSAGE(message.find("\n    return 1 + oops;\n               ^\n") != std::string::npos,
                  message);
    message = message_of(misnamed);
    CHECK_MESSAGE(
        message.starts_with("kernel.cu: 'k' does not name one kernel; the source defines k<...>"),
        message);
    message = message_of(lacking);
    CHECK_MESSAGE(message.starts_with("a \"quoted\" name:2:"), message);
  }
}

TEST_CASE("a reference, which would pass for a small struct, is refused as a parameter") {
  use_temporary_cache();
  check_fails(ErrorKind::compile, "can't be a reference",
              [] { Kernel::parse("__global__ void k(float& x) {}").compile("emu:sm_80"); });
}

TEST_CASE("the host writes and reads a kernel's variables, and threads share one compile") {
  const EmptyCache cache;
  const Kernel kernel = portable_kernel(R"(
    namespace tables { __constant__ int factors[3]; }
    __device__ int calls;
    __global__ void k(int* x) { *x = tables::factors[1] * tables::factors[2]; atomicAdd(&calls, 1); })",
                                        {.variables = {"tables::factors", "calls"}});
  const Stream stream = device_under_test().default_stream();
  std::array<int, 4> numbers = {5, 6, 7, 8};
  const std::int64_t compiles = compiles_in([&] {
    std::array<std::jthread, 4> threads;
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] { answer_of(kernel); });
    }
  });
  CHECK(compiles == 1);
  kernel.write(stream, "tables::factors", std::as_bytes(std::span(numbers).first(3)));
  CHECK(answer_of(kernel) == 42);
  kernel.read(stream, "calls", std::as_writable_bytes(std::span(numbers).first(1)));
  CHECK(numbers[0] == 5);
  check_fails(ErrorKind::argument, "has 12 bytes, not 16",
              [&] { kernel.write(stream, "tables::factors", std::as_bytes(std::span(numbers))); });
  check_fails(ErrorKind::argument, "'other' is not among",
              [&] { kernel.read(stream, "other", {}); });
}

}  // namespace
}  // namespace kiln::test
