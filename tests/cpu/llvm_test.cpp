// The LLVM part, and the printer's memory and control instructions.
#include <doctest/doctest.h>

#include <future>

#include "base/sanitizers.hpp"
#include "host_kernel.hpp"
#include "kiln/error.hpp"

#if KILN_ADDRESS_SANITIZER
#include <sanitizer/lsan_interface.h>
#endif

namespace kiln::test {
namespace {

using codegen::Builder;
using codegen::Value;
using doctest::Contains;
using Op = ir::ElementOp;

std::string compile_body(const std::string& body, const std::string& declarations = "") {
  const Target target = parse_target("cpu");
  const std::string machine = target.cpu_model.starts_with("x86") ? "x86_64" : "aarch64";
  return runtime::llvm_compile("target triple = \"" + machine + "-unknown-linux-gnu\"\n" +
                                   declarations + "\ndefine void @f(ptr %p) {\n" + body +
                                   "\nret void }",
                               "verify", target, runtime::LlvmOutput::object);
}

// Nothing that LLVM held at a fatal error can be freed (see FatalError), so here alone it may leak.
void cause_fatal_error() {
#if KILN_ADDRESS_SANITIZER
  const __lsan::ScopedDisabler may_leak;
#endif
  compile_body("call void @llvm.nvvm.barrier0()");
}

Value sequence(Builder& b, int lanes) {
  std::vector<Value> numbers(lanes);
  for (int lane = 0; lane < lanes; ++lane) {
    numbers[lane] = b.integer(i32, lane);
  }
  return b.compose(numbers);
}

}  // namespace

TEST_CASE("CPU targets have their level's width") {
  CHECK(parse_target("cpu:x86-64").vector_bytes == 16);
  CHECK(parse_target("cpu:x86-64-v3").vector_bytes == 32);
  CHECK(parse_target("cpu:x86-64-v4").vector_bytes == 64);
  CHECK_THROWS_AS(parse_target("cpu:x86-64-v9"), Error);
  CHECK_THROWS_AS(parse_target("cpu:"), Error);
}

TEST_CASE("LLVM's failures are errors, and it works afterwards") {
  CHECK(runtime::llvm_identity().starts_with("LLVM 19."));
  CHECK_THROWS_WITH_AS(compile_body("nonsense"), Contains("expected instruction"), Error);
  CHECK_THROWS_WITH_AS(compile_body("%a = add i32 %a, 1"), Contains("own value"), Error);
  CHECK_THROWS_WITH_AS(cause_fatal_error(), Contains("Cannot select"), Error);
  CHECK_THROWS_AS(runtime::LoadedObject("not an object file", "f"), Error);
  const std::string unresolved = compile_body("call void @absent()", "declare void @absent()");
  CHECK_THROWS_WITH_AS(runtime::LoadedObject(unresolved, "f"), Contains("absent"), Error);
  CHECK_THROWS_WITH_AS(runtime::LoadedObject(compile_body(""), "other"), Contains("other"), Error);
  CHECK_NOTHROW(runtime::LoadedObject(compile_body(""), "f").entry()(nullptr, 0, 0));
}

TEST_CASE("kernels of one name compile, load and unload on many threads") {
  const auto store_numbers = [](int first) {
    int right = 0;
    for (int number = first; number < first + 10; ++number) {
      std::array<std::int32_t, 1> out = {-1};
      const HostKernel kernel(parse_target("cpu"), [&](Builder& b) {
        b.store(b.global_buffer(i32, true), b.block_index(), b.integer(i32, number));
      });
      kernel.run(1, out);
      right += out[0] == number ? 1 : 0;
    }
    return right;
  };
  std::vector<std::future<int>> threads;
  for (int first = 0; first < 40; first += 10) {
    threads.push_back(std::async(std::launch::async, store_numbers, first));
  }
  for (std::future<int>& thread : threads) {
    CHECK(thread.get() == 10);
  }
}

TEST_CASE("masked lanes read zero and write nothing") {
  for (const Target& target : runnable_cpu_targets()) {
    const HostKernel kernel(target, [](Builder& b) {
      const int in = b.global_buffer(i16, false);
      const int out = b.global_buffer(i16, true);
      const Value lane = sequence(b, 4);
      const Value three = b.with_integer(Op::less, lane, 3);
      const Value never = b.with_integer(Op::less, b.block_index(), 0);
      const Value reversed = b.subtract(b.integer(i32, 2), lane);
      const Value whole = b.load(in, b.integer(i32, 0), 4);
      b.store(out, b.integer(i32, 0), b.load(in, b.integer(i32, 1), 4, three));
      b.store(out, b.integer(i32, 4), b.load(in, reversed, 4, three));
      b.store(out, b.integer(i32, 8), b.load(in, b.integer(i32, 1 << 30), 4, never));
      b.store(out, b.integer(i32, 12), whole, three);
      b.store(out, b.with_integer(Op::add, reversed, 17), whole, three);
      b.store(out, b.integer(i32, 0), whole, never);
    });
    const std::vector<std::int16_t> in = {1, 2, 3, 4};
    std::vector<std::int16_t> out(20, 9);
    kernel.run(1, in, out);
    CHECK(out ==
          std::vector<std::int16_t>{2, 3, 4, 0, 3, 2, 1, 0, 0, 0, 0, 0, 1, 2, 3, 9, 9, 3, 2, 1});
  }
}

TEST_CASE("loops, variables, atomics and faults") {
  const HostKernel kernel(parse_target("cpu"), [](Builder& b) {
    const int out = b.global_buffer(f32, true);
    const int record = b.global_buffer(u32, true);
    const Value total = b.variable(b.real(f32, 0));
    b.loop(b.integer(i32, 1), b.block_index(), b.integer(i32, 2),
           [&](Value odd) { b.assign(total, b.add(b.read(total), b.cast(odd, f32))); });
    b.atomic_add(out, b.integer(i32, 0), b.read(total));
    b.branch(b.less(b.integer(i32, 3), b.block_index()), [&] {
      b.fault(record, FaultCode::scatter_index, b.cast(b.block_index(), i64), b.integer(i64, 4));
    });
  });
  std::array<float, 1> out = {0.5F};
  std::array<FaultRecord, 1> record = {};
  kernel.run(7, out, record);
  CHECK(out[0] == 0.5F + 1 + 1 + 4 + 4 + 9);
  CHECK(record[0].code == FaultCode::scatter_index);
  CHECK(record[0].value == 4);
  CHECK(record[0].limit == 4);
}

}  // namespace kiln::test
