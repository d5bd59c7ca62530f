#include <future>

#include "jit/bundle/usage.hpp"
#include "tests/bundle/helpers.hpp"

namespace kiln::test {

TEST_CASE("after precompile no size in the range compiles, and a listener heard of each kernel") {
  const std::string text = "def f(x: f32[2, N]): return cumsum(x * 1.25, axis=1)";
  const Function function = Function::parse(text, "", {.device = device_under_test()});
  const NoCompiler empty_cache;
  std::vector<CompileEvent> events;
  {
    const ScopedVariable allowed("KILN_NO_COMPILE", nullptr);
    const CompileListener listener([&](const CompileEvent& event) { events.push_back(event); });
    const Statistics before = statistics();
    const Precompilation work = precompile(function, {.dimensions = {{"N", {1, 300}}}});
    CHECK(work.is_done());
    CHECK(work.progress().variants > 0);
    CHECK(work.progress().ready == work.progress().kernels);
    CHECK(work.progress().kernels == statistics().compiled - before.compiled);
    CHECK(std::ssize(events) == work.progress().kernels);
    CHECK(statistics().launches == before.launches);
  }
  CHECK(events.at(0).target == device_under_test().target());
  CHECK(events.at(0).kernel.starts_with("kiln_"));
  CHECK(events.at(0).seconds > 0);
  const ir::Graph graph = ops::parse_program(text, "");
  const std::int64_t variants = statistics().variants;
  for (std::int64_t size = 1; size <= 300; size += size < 70 ? 1 : 23) {
    check_call(function, graph, {Random(size).array(f32, {2, size}, Values::whole)});
  }
  CHECK(statistics().variants == variants);
}

TEST_CASE("precompile works in the background while the function is called") {
  const auto function =
      jit([](Expr x) { return x * 17 + 2; }, {.dynamic = {{.arg = 0, .axis = 0, .name = "n"}}});
  const Tensor x = upload(array_of(i32, {1, 2, 3}));
  const NoCompiler empty_cache;
  std::optional<ScopedVariable> allowed(std::in_place, "KILN_NO_COMPILE", nullptr);
  std::promise<void> gate;
  const CompileListener hold(
      [opened = gate.get_future().share()](const CompileEvent&) { opened.wait(); });
  const Precompilation work =
      precompile(function, {x}, {.dimensions = {{"n", {1, 5000}}}, .background = true});
  CHECK_FALSE(work.is_done());
  gate.set_value();
  CHECK(elements<int>(function(x)) == std::vector{19, 36, 53});
  work.wait();
  CHECK(work.is_done());
  allowed.reset();
  CHECK(elements<int>(function(upload(filled(i32, {4999}, 1)))) == std::vector<int>(4999, 19));

  const Precompilation failing =
      precompile(jit([](Expr a) { return a * 18 - 5; }), {x}, {.background = true});
  check_fails(ErrorKind::compile, "KILN_NO_COMPILE", [&] { failing.wait(); });
}

TEST_CASE("what is precompiled is recorded, and then comes from the installed bundle") {
  const ScopedVariable nothing_in_memory("KILN_MAX_KERNELS", "0");
  const std::string text = "def f(x: i32[2, N]): return x * 19 - 4";
  const SizeRanges ranges = {{"N", {2, 40}}};
  const Tensor x = upload(array_of(i32, {1, 2, 3, 4, 5, 6})).as_strided({2, 3}, {3, 1});
  const auto application = [&](const SizeRanges& wanted) {
    const Function function = Function::parse(text);
    precompile(function, {x}, {.dimensions = wanted});
    CHECK(elements<std::int32_t>(function.call({x})[0]) == std::vector{15, 34, 53, 72, 91, 110});
  };
  const TemporaryFolder folder;
  const std::string file = folder / "app.kuse";
  {
    const ScopedVariable recording("KILN_RECORD", file);
    application(ranges);
  }
  for (const bundle::Usage& usage : bundle::parse_usage(contents_of(file), file)) {
    CHECK(usage.arguments.at(0).strides == ir::dense_strides(usage.arguments.at(0).shape));
  }
  Bundle::from_bytes(compile_bundle({{contents_of(file), file}}, {.dimensions = ranges})).install();
  const NoCompiler no_compiler;
  application(ranges);
  check_fails(ErrorKind::compile, "KILN_NO_COMPILE", [&] { application({{"N", {2, 41}}}); });
}

TEST_CASE("a listener that throws loses no kernel") {
  const CompileListener listener([](const CompileEvent&) { throw std::runtime_error("no room"); });
  const EmptyCache cache;
  const std::string warning = standard_error_of([] {
    CHECK(elements<int>(eval(Expr(upload(array_of(i32, {2}))) * 1234)) == std::vector{2468});
  });
  CHECK(warning.find("no room") != std::string::npos);
}

TEST_CASE("precompile refuses what it can't do") {
  const Function function = Function::parse("def f(x: f32[N]): return reshape(x, [-1, 8])", "",
                                            {.device = device_under_test()});
  const auto refused = [&](ErrorKind kind, const char* words, const SizeRanges& ranges) {
    check_fails(kind, words, [&] { precompile(function, {.dimensions = ranges}); });
  };
  refused(ErrorKind::argument, "give a range for N", {});
  refused(ErrorKind::argument, "has no dimension 'M'", {{"N", {8, 8}}, {"M", {1, 2}}});
  refused(ErrorKind::argument, "N = 9..8 is not a range", {{"N", {9, 8}}});
  refused(ErrorKind::shape, "no sizes in the ranges", {{"N", {1, 7}}});
  check_fails(ErrorKind::argument, "give an example",
              [] { precompile(jit([](Expr x) { return -x; })); });
}

TEST_CASE("precompiling a bundle's function loads its kernels") {
  const Function function =
      bundle_of("def f(x: f32[4]): return x * 19").function("", {.device = device_under_test()});
  const NoCompiler no_compiler;
  const CompileProgress progress = precompile(function).progress();
  CHECK(progress.variants == 2);
  CHECK(progress.ready == 2);
}

}  // namespace kiln::test
