#include "base/files.hpp"

#include <sys/stat.h>

#include <array>
#include <thread>

#include "base/library.hpp"
#include "base/log.hpp"
#include "tests/support/failures.hpp"

namespace kiln::test {
namespace {

namespace fs = std::filesystem;

TEST_CASE("a file is replaced whole, keeps its permissions and leaves nothing behind") {
  const TemporaryFolder folder;
  const std::string path = folder / "data";
  write_file(path, "a long first version", {.permissions = 0600});
  write_file(path, std::array<std::string_view, 3>{"two", "", std::string_view("\0parts", 6)});
  CHECK(contents_of(path) == std::string("two\0parts", 9));
  CHECK(fs::status(path).permissions() == fs::perms(0600));
  CHECK(folder.files().size() == 1);
}

TEST_CASE("a symbolic link is written through, not replaced") {
  const TemporaryFolder folder;
  fs::create_symlink("target", folder / "link");
  write_file(folder / "link", "contents");
  CHECK(fs::is_symlink(folder / "link"));
  CHECK(contents_of(folder / "target") == "contents");
}

TEST_CASE("a pipe is written and read like a file") {
  const TemporaryFolder folder;
  const std::string path = folder / "pipe";
  REQUIRE(mkfifo(path.c_str(), 0600) == 0);
  const std::string text(200'000, 'x');
  const std::jthread writer([&] { write_file(path, text); });
  CHECK(contents_of(path) == text);
}

TEST_CASE("a file's errors name it and the cause") {
  const TemporaryFolder folder;
  write_file(folder / "five", "12345");
  CHECK(read_file(folder / "five", 5) == "12345");
  check_fails(ErrorKind::io, "five: the file is larger than the limit of 4 bytes",
              [&] { read_file(folder / "five", 4); });
  check_fails(ErrorKind::io, "absent: can't open", [&] { contents_of(folder / "absent"); });
  check_fails(ErrorKind::io, "Is a directory", [&] { contents_of(folder.path()); });
  check_fails(ErrorKind::io, "Is a directory", [&] { write_file(folder.path(), "x"); });
  check_fails(ErrorKind::io, "absent/x: can't write",
              [&] { write_file(folder / "absent/x", "x"); });
  check_fails(ErrorKind::io, "Not a directory", [&] { make_folders(folder / "five/below"); });
}

TEST_CASE("a library is the first candidate that loads") {
  const TemporaryFolder folder;
  write_file(folder / "libbroken.so", "not a library");
  const std::array<std::string, 3> names = {"libkiln-absent.so", folder / "libbroken.so",
                                            "libm.so.6"};
  const Library library = Library::open("libm", names);
  CHECK(library.get<double(double)>("sqrt")(49) == 7);
  CHECK(library.find<int>("no_such_symbol") == nullptr);
  check_fails(ErrorKind::unavailable, "lacks no_such_symbol",
              [&] { library.get<void()>("no_such_symbol"); });
  check_fails(ErrorKind::unavailable, "it was not found (looked for libkiln-absent.so)",
              [&] { Library::open("it", std::span(names).first(1)); });
  check_fails(ErrorKind::unavailable, "libbroken.so does not load",
              [&] { Library::open("it", std::span(names).first(2)); });
}

TEST_CASE("a build's identity follows its contents and not its path") {
  const TemporaryFolder folder;
  const Library libm = Library::open("libm", std::array<std::string, 1>{"libm.so.6"});
  const Library libc = Library::open("libc", std::array<std::string, 1>{"libc.so.6"});
  fs::copy_file(libm.path(), folder / "copy");
  CHECK(file_identity(folder / "copy") == libm.identity());
  CHECK(libm.identity() != libc.identity());

  write_file(folder / "a", "#!/bin/sh\ntrue");
  write_file(folder / "b", "#!/bin/sh\nexit");
  CHECK(file_identity(folder / "a") != file_identity(folder / "b"));
}

TEST_CASE("a topic is warned about once, with the user's text left as it is") {
  const std::string text = standard_error_of([] {
    logging::warn_once("a test's topic", "first {}", "{} %v");
    logging::warn_once("a test's topic", "second");
  });
  CHECK(text == "kiln: warning: first {} %v\n");
}

}  // namespace
}  // namespace kiln::test
