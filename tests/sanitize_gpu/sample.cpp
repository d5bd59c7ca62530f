// Cases that end in each way, for tools/sanitize_gpu.py to run.
#include <doctest/doctest.h>
#include <unistd.h>

#include "tests/support/environment.hpp"

namespace kiln::test {
namespace {

TEST_CASE("needs none" * doctest::test_suite("no device")) {
  FAIL("this should be left out");
}

TEST_CASE("passes, with a comma & a *") {
  CHECK(std::getenv("KILN_TEST_CACHE_DIR") != nullptr);
}

TEST_CASE("is sanitized") {
  CHECK(is_gpu_sanitized());
}

TEST_CASE("fails") {
  FAIL("on purpose");
}

TEST_CASE("exits early") {
  std::exit(0);
}

TEST_CASE("skips") {
  skip("on purpose");
}

TEST_CASE("hangs") {
  pause();
}

}  // namespace
}  // namespace kiln::test
