// The library's side of the data files. tests/cli holds the formats against NumPy and safetensors.
#include "kiln/io.hpp"

#include <doctest/doctest.h>

#include <array>
#include <cmath>
#include <cstring>
#include <random>

#include "base/dtype.hpp"
#include "base/elements.hpp"
#include "base/error.hpp"
#include "base/files.hpp"
#include "base/shape.hpp"
#include "runtime/io/array.hpp"
#include "tests/support/environment.hpp"
#include "tests/support/search.hpp"

namespace kiln {
namespace {

namespace fs = std::filesystem;
using test::has;

class Files {
 protected:
  const Device& cpu() const { return cpu_; }
  fs::path path(const std::string& name) const { return folder_.path() / name; }

  fs::path write(const std::string& name, const std::string& contents) const {
    write_file(path(name), contents, {.durable = false});
    return path(name);
  }

  Tensor random_tensor(DType dtype, const Shape& shape) {
    const std::int64_t count = element_count(shape);
    std::vector<std::byte> bytes(storage_bytes(dtype, count));
    const int spare_bits = dtype == boolean ? 63 : 64 - dtype_bits(dtype);
    for (std::int64_t i = 0; i < count; ++i) {
      Scalar value = {.dtype = dtype, .bits = engine_() >> spare_bits};
      value.bits = std::isnan(value.to_double()) ? 0 : value.bits;
      store_element(value, bytes.data(), i);
    }
    return Tensor::from_bytes(bytes, shape, dtype, cpu_);
  }

 private:
  test::TemporaryFolder folder_;
  Device cpu_{"cpu"};
  std::mt19937_64 engine_{7};
};

bool same(const Tensor& a, const Tensor& b) {
  return a.dtype() == b.dtype() && a.shape() == b.shape() && a.to_bytes() == b.to_bytes();
}

template <class Action>
std::string message_of(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.kind() == ErrorKind::internal ? "" : error.what();
  }
  return "";
}

std::string with_length(const std::string& text, std::size_t length_bytes) {
  const std::uint64_t length = text.size();
  return std::string(reinterpret_cast<const char*>(&length), length_bytes) + text;
}

std::string npy_file(const std::string& dictionary, std::size_t data_bytes) {
  return std::string("\x93NUMPY\x01\x00", 8) + with_length(dictionary, 2) +
         std::string(data_bytes, '\2');
}

std::string npy_file(const std::string& descriptor, const std::string& shape, std::size_t bytes) {
  return npy_file("{'descr': " + descriptor + ", 'fortran_order': False, 'shape': " + shape + "}",
                  bytes);
}

std::string safetensors_file(const std::string& header, std::size_t data_bytes) {
  return with_length(header, 8) + std::string(data_bytes, '\2');
}

std::string entry(const std::string& name, const std::string& dtype, const std::string& shape,
                  const std::string& offsets) {
  return fmt::format(R"("{}":{{"dtype":"{}","shape":{},"data_offsets":{}}})", name, dtype, shape,
                     offsets);
}

struct Damage {
  std::string contents;
  std::string complaint;
};

TEST_CASE_FIXTURE(Files, "every dtype and shape comes back from both formats") {
  for (const Shape& shape :
       {Shape{}, Shape{0}, Shape{7}, Shape{3, 0, 2}, Shape{3, 5}, Shape{9, 64}}) {
    NamedTensors saved;
    for (int number = 0; number < kDTypeCount; ++number) {
      const auto dtype = static_cast<DType>(number);
      saved.set(std::string(dtype_name(dtype)), random_tensor(dtype, shape));
    }
    saved.metadata()["note"] = "\"quoted\"\n\xc3\xa9";
    save(path("all.safetensors"), saved);
    const NamedTensors loaded = load(path("all.safetensors"), cpu());
    CHECK(loaded.size() == kDTypeCount);
    CHECK(loaded.metadata() == saved.metadata());
    for (const auto& [name, tensor] : saved) {
      const std::string type = type_text(tensor.dtype(), shape);
      CAPTURE(type);
      CHECK(same(loaded[name], tensor));
      save_npy(path("one.npy"), tensor);
      CHECK(same(load_npy(path("one.npy"), cpu(), tensor.dtype()), tensor));
      CHECK(load_npy(path("one.npy"), cpu()).dtype() == io::numpy_dtype(tensor.dtype()));
    }
  }
}

TEST_CASE_FIXTURE(Files, "a view is saved in row-major order") {
  const std::array<std::int16_t, 6> values = {0, 1, 2, 3, 4, 5};
  const std::array<std::int16_t, 6> transposed = {0, 3, 1, 4, 2, 5};
  const Tensor matrix = Tensor::from_bytes(std::as_bytes(std::span(values)), {2, 3}, i16, cpu());
  const Tensor expected =
      Tensor::from_bytes(std::as_bytes(std::span(transposed)), {3, 2}, i16, cpu());
  save_npy(path("t.npy"), matrix.as_strided({3, 2}, {1, 3}));
  CHECK(same(load_npy(path("t.npy"), cpu()), expected));
  save(path("t.safetensors"), {{"t", matrix.as_strided({3, 2}, {1, 3})}});
  CHECK(same(load(path("t.safetensors"), cpu())["t"], expected));
}

TEST_CASE_FIXTURE(Files, "any non-zero byte of a bool is read as 1") {
  const std::vector<std::byte> ones(3, std::byte{1});
  CHECK(load_npy(write("b.npy", npy_file("'|b1'", "(3,)", 3)), cpu()).to_bytes() == ones);
  const std::string file = safetensors_file("{" + entry("b", "BOOL", "[3]", "[0,3]") + "}", 3);
  CHECK(load(write("b.safetensors", file), cpu())["b"].to_bytes() == ones);
}

TEST_CASE_FIXTURE(Files, "headers as other writers spell them are read") {
  const std::string file =
      npy_file("{ \"shape\":(2L,3L),\"fortran_order\" : True,\t\"descr\":\"=u1\" }\r\n", 6);
  CHECK(load_npy(write("a.npy", file), cpu()).shape() == Shape{2, 3});
  CHECK(load(write("a.safetensors", safetensors_file(R"({"__metadata__":null}  )", 0)), cpu())
            .size() == 0);
}

TEST_CASE_FIXTURE(Files, "a damaged .npy file is named, with the cause") {
  const std::vector<Damage> cases = {
      {"", "empty"},
      {"1,2,3\n4,5,6\n", "starts with '1,2,3"},
      {"PK\x03\x04 and so on", ".npz"},
      {"\x80\x04\x95 and so on", "pickle"},
      {"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
      {std::string("\x93NUMPY\x04\x00\x00\x00", 10), "it is 4.0"},
      {std::string("\x93NUMPY\x02\x00\xff\xff\xff\xff", 12), "claims 4294967295 bytes"},
      {npy_file("'<f4'", "(2, 3)", 23), "expected 24 bytes of f32[2, 3], but found 23"},
      {npy_file("'<f4'", "(2, 3)", 25), "expected 24 bytes of f32[2, 3], but found 25"},
      {npy_file("'<f4'", "(1000000, 1000000)", 4), "cut short"},
      {npy_file("'<f4'", "(4611686018427387904,)", 0), "impossibly large"},
      {npy_file("'<f4'", "(0, 4294967296, 4294967296)", 0), "impossibly large"},
      {npy_file("'<f4'", "(99999999999999999999,)", 0), "expected a size"},
      {npy_file("'<f4'", "(-1,)", 0), "expected a size"},
      {npy_file("'<f4'", "(2 3)", 24), "expected ',' or ')'"},
      {npy_file("'|u1'", "(1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1)", 1), "17 axes"},
      {npy_file("'|O'", "(1,)", 8), "pickled"},
      {npy_file("'<c8'", "(1,)", 8), "'<c8'"},
      {npy_file("'<V2'", "(1,)", 2), "where bf16 is declared"},
      {npy_file("[('a', '<f4')]", "(1,)", 4), "records"},
      {npy_file("{'descr': '<f4', 'shape': ()}", 4), "missing"},
      {npy_file("{'descr': '<f4', 'descr': '<f4', 'shape': ()}", 4), "twice"}};
  for (const Damage& damage : cases) {
    const fs::path file = write("bad.npy", damage.contents);
    const std::string message = message_of([&] { load_npy(file, cpu()); });
    CAPTURE(message);
    CAPTURE(damage.complaint);
    CHECK(message.starts_with(file.string()));
    CHECK(has(message, damage.complaint));
  }
}

TEST_CASE_FIXTURE(Files, "a damaged .safetensors file is named, with the cause") {
  const auto file_of = [](const std::string& entries, std::size_t bytes) {
    return safetensors_file("{" + entries + "}", bytes);
  };
  const std::string a = entry("a", "F32", "[2]", "[0,8]");
  const std::vector<Damage> cases = {
      {npy_file("'<f4'", "()", 4), "it is a .npy file"},
      {std::string(8, '\xff') + "{}", "claims 18446744073709551615 bytes"},
      {file_of(a, 7), "cut short: expected 8 bytes"},
      {file_of(a, 9), "too long"},
      {file_of(a + ",", 8), "expected JSON"},
      {file_of(a + "," + a, 8), "'a' twice"},
      {file_of(a + "," + entry("b", "F32", "[2]", "[4,12]"), 12), "overlapping"},
      {file_of(a + "," + entry("b", "F32", "[2]", "[12,20]"), 20), "gap"},
      {file_of(entry("a", "F32", "[3]", "[0,8]"), 8), "to have 12 bytes"},
      {file_of(entry("a", "F32", "[2]", "[8,0]"), 8), "ascending"},
      {file_of(entry("a", "F32", "[-2]", "[0,8]"), 8), "a shape"},
      {file_of(entry("a", "F32", "[2.0]", "[0,8]"), 8), "a shape"},
      {file_of(entry("a", "U8", "[18446744073709551615]", "[0,8]"), 8), "a shape"},
      {file_of(entry("a", "F32", "[4294967296,4294967296]", "[0,0]"), 0), "impossibly large"},
      {file_of(entry("a", "U8", "[1000000000000]", "[0,1000000000000]"), 8), "cut short"},
      {file_of(entry("a", "C64", "[1]", "[0,8]"), 8), "C64"},
      {file_of(R"("a":7)", 0), "a dtype"},
      {file_of(R"("__metadata__":{"k":1})", 0), "strings"},
      {file_of(R"("__metadata__":{"kiln.i4.v1:a":"[5]"},)" + entry("a", "U8", "[2]", "[0,2]"), 2),
       "packs i4[5]"},
      {file_of("\"a\":" + std::string(100000, '[') + std::string(100000, ']'), 0), "nests"}};
  for (const Damage& damage : cases) {
    const fs::path file = write("bad.safetensors", damage.contents);
    const std::string message = message_of([&] { load(file, cpu()); });
    CAPTURE(message);
    CAPTURE(damage.complaint);
    CHECK(message.starts_with(file.string()));
    CHECK(has(message, damage.complaint));
  }
}

TEST_CASE_FIXTURE(Files, "every truncation is refused, and every flipped bit is read or refused") {
  save_npy(path("good.npy"), random_tensor(i16, {2, 3}));
  save(path("good.safetensors"), {{"a", random_tensor(f32, {2})}, {"b", random_tensor(i4, {3})}});
  for (const std::string extension : {".npy", ".safetensors"}) {
    const std::string good = read_file(path("good" + extension), 4096);
    const auto read = [&](const std::string& contents) {
      const fs::path file = write("bad" + extension, contents);
      try {
        extension == ".npy" ? void(load_npy(file, cpu())) : void(load(file, cpu()));
      } catch (const Error& error) {
        CHECK(error.kind() == ErrorKind::io);
        CHECK(has(error.what(), file.string()));
        return false;
      }
      return true;
    };
    for (std::size_t size = 0; size < good.size(); ++size) {
      CHECK_FALSE(read(good.substr(0, size)));
    }
    for (std::size_t bit = 0; bit < good.size() * 8; ++bit) {
      std::string flipped = good;
      flipped[bit / 8] = static_cast<char>(flipped[bit / 8] ^ (1 << (bit % 8)));
      read(flipped);
    }
  }
}

TEST_CASE_FIXTURE(Files, "a dtype that was asked for is never reached by changing a value") {
  const std::array<float, 3> values = {1.5F, NAN, 1.00390625F};
  save_npy(path("x.npy"), Tensor::from_bytes(std::as_bytes(std::span(values)), {3}, f32, cpu()));
  CHECK(has(message_of([&] { load_npy(path("x.npy"), cpu(), bf16); }), "element 2, 1.00390625"));
  CHECK(has(message_of([&] { load_npy(path("x.npy"), cpu(), f64); }),
            "expected f64, but it holds f32[3]"));
}

TEST_CASE_FIXTURE(Files, "a save that fails leaves the old file") {
  const Tensor tensor = random_tensor(f32, {4});
  const fs::path file = write("old.safetensors", "old");
  CHECK(has(message_of([&] { save(file, {{"\xff", tensor}}); }), "UTF-8"));
  CHECK(has(message_of([&] { save(file, {{"__metadata__", tensor}}); }), "__metadata__"));
  CHECK(read_file(file, 16) == "old");
  CHECK(has(message_of([&] { save_npy(path("no/folder.npy"), tensor); }), "no/folder.npy"));
}

TEST_CASE_FIXTURE(Files, "a missing name lists those that are there") {
  const NamedTensors tensors = {{"bias", random_tensor(f32, {1})}};
  CHECK(has(message_of([&] { tensors["weight"]; }), "'weight'; there are 'bias'"));
}

}  // namespace
}  // namespace kiln
