// Tensors and devices across processes: sharing, and fork.
#include <sys/wait.h>

#include <array>
#include <cstring>
#include <filesystem>
#include <functional>

#include "base/environment.hpp"
#include "base/process.hpp"
#include "kiln/memory.hpp"
#include "tests/runtime/helpers.hpp"

namespace kiln::test {
namespace {

/// Runs the case below in a new process. Gives all that it printed.
std::string open_in_another_process(const std::string& handle) {
  const ScopedVariable variable("KILN_TEST_HANDLE", handle);
  const ProcessResult result = run_process(std::array<std::string, 3>{
      std::filesystem::read_symlink("/proc/self/exe"), "--no-skip", "--test-case=the receiver*"});
  INFO(result.output);
  CHECK(result.succeeded);
  return result.output;
}

TEST_CASE("the receiver prints a shared view, and reverses its first row" * doctest::skip()) {
  try {
    const Tensor view = open_shared(environment("KILN_TEST_HANDLE").value_or(""));
    std::printf("%s %s\n", view.device().name().c_str(), to_string(view).c_str());
    const std::int64_t width = view.shape()[1];
    const Tensor reversed = view.as_strided({width}, {-1}, width - 1).to(view.device());
    view.as_strided({width}, {1}).copy_from(view.device().default_stream(), reversed);
    check_fails(ErrorKind::argument, "another process's", [&] { share(view); });
    view.device().synchronize();
  } catch (const Error& error) {
    std::printf("refused: %s\n", error.what());
  }
}

std::string with_replaced(std::string text, std::string_view old, std::string_view replacement) {
  REQUIRE(text.find(old) != std::string::npos);
  return text.replace(text.find(old), old.size(), replacement);
}

TEST_SUITE_BEGIN("memory");

TEST_CASE("another process reads and writes a shared tensor") {
  for (const Device& device : every_device()) {
    INFO(device.name());
    const Tensor whole = random_tensor({5, 8}, device).to(device, MemoryKind::shared);
    const Tensor view = whole.as_strided({2, 4}, {16, 1}, 10);
    const std::string printed = device.name() + " " + to_string(view);
    std::vector<std::byte> expected = whole.to_bytes();
    std::reverse(&expected[10], &expected[14]);

    const std::string handle = share(view);
    CHECK(handle.find('\n') == std::string::npos);
    const std::string output = open_in_another_process(handle);
    INFO(output);
    CHECK(output.find(printed) != std::string::npos);
    CHECK(whole.to_bytes() == expected);
    CHECK(open_shared(handle).data() == view.data());
  }
}

TEST_CASE("what can't be shared or opened is refused") {
  const Device cpu("cpu");
  check_fails(ErrorKind::argument, "MemoryKind::shared", [&] { share(random_tensor({4}, cpu)); });
  std::optional<Tensor> tensor = Tensor::empty({5, 8}, u8, cpu, MemoryKind::shared);
  const std::string handle = share(*tensor);
  for (const std::string& damaged :
       {std::string(), std::string("[]"), handle.substr(0, handle.size() / 2),
        std::string(5000, '['), with_replaced(handle, "u8", "u7"),
        with_replaced(handle, "[5,8]", "[6,8]"), with_replaced(handle, "[8,1]", "[-8,1]"),
        with_replaced(handle, R"("offset":0)", R"("offset":-1)"),
        with_replaced(handle, R"("bytes":40)", R"("bytes":4000)")}) {
    check_fails(ErrorKind::argument, "not a handle", [&] { open_shared(damaged); });
  }
  check_fails(ErrorKind::argument, "version 2",
              [&] { open_shared(with_replaced(handle, R"(tensor":1)", R"(tensor":2)")); });
  CHECK(open_in_another_process(with_replaced(handle, R"("bytes":40)", R"("bytes":4000)"))
            .find("its memory has 40") != std::string::npos);

  tensor.reset();
  // This takes over the other's descriptor.
  const Tensor successor = Tensor::empty({5, 8}, u8, cpu, MemoryKind::shared);
  check_fails(ErrorKind::argument, "has been released", [&] { open_shared(handle); });
  CHECK(open_in_another_process(handle).find("has released the tensor") != std::string::npos);
}

TEST_CASE("a forked child is told that the GPUs are closed to it, and keeps the CPU") {
  for (const Device& device : every_device()) {
    INFO(device.name());
    const bool is_gpu = device.name().starts_with("cuda") || device.name().starts_with("hip");
    std::optional<Tensor> tensor = random_tensor({100}, device);
    std::optional<Stream> stream = Stream(device);
    const Event event = stream->record();
    const std::vector<std::function<void()>> uses = {[&] { random_tensor({100}, device); },
                                                     [&] { Tensor::empty({1}, u8, device, MemoryKind::pinned); },
                                                     [&] { tensor->to_bytes(); },
                                                     [&] { Stream(device).synchronize(); },
                                                     [&] { event.synchronize(); },
                                                     [&] { device.synchronize(); }};
    const pid_t child = fork();
    if (child == 0) {
      alarm(20);
      int unexpected = 0;
      for (const auto& use : uses) {
        try {
          use();
          unexpected += is_gpu ? 1 : 0;
        } catch (const Error& error) {
          unexpected += is_gpu && std::strstr(error.what(), "was forked after") != nullptr ? 0 : 1;
        }
      }
      tensor.reset();
      stream.reset();
      std::_Exit(unexpected);
    }
    int status = -1;
    REQUIRE(waitpid(child, &status, 0) == child);
    CHECK(status == 0);
    CHECK(tensor->to_bytes().size() == 100);
  }
}

TEST_SUITE_END();

}  // namespace
}  // namespace kiln::test
