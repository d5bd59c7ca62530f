#include "runtime/io/data_file.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "base/dtype.hpp"
#include "base/limits.hpp"
#include "base/shape.hpp"
#include "runtime/io/array.hpp"

namespace kiln::io {
namespace {

static_assert(std::endian::native == std::endian::little);

struct Signature {
  std::string_view start;
  std::string_view advice;
};

constexpr std::array<Signature, 5> kSignatures = {{
    {"\x93NUMPY", "it is a .npy file"},
    {"PK\x03\x04",
     "it is a zip archive, such as a .npz or a PyTorch checkpoint; save each array with "
     "numpy.save, or all of them with safetensors"},
    {"\x1f\x8b\x08", "it is compressed with gzip; unpack it first"},
    {"version https://git-lfs", "it is a Git LFS pointer; fetch the file with `git lfs pull`"},
    {"\x80", "it looks like a Python pickle, which Kiln never loads"},
}};

}  // namespace

DataFile::DataFile(const std::filesystem::path& path) : name_(path.string()), file_(name_) {
  if (size() == 0) {
    refuse("the file is empty");
  }
}

DataFile::DataFile(std::string name, std::string contents)
    : name_(std::move(name)), contents_(std::move(contents)) {
  if (size() == 0) {
    refuse("the file is empty");
  }
}

std::string DataFile::read(std::int64_t offset, std::int64_t bytes, std::string_view what) const {
  std::int64_t found = std::max<std::int64_t>(size() - offset, 0);
  if (found >= bytes) {
    std::string data =
        file_ ? file_->read(offset, bytes) : contents_.substr(std::min(offset, size()), bytes);
    found = std::ssize(data);
    if (found == bytes) {
      return data;
    }
  }
  refuse("the file is cut short: expected {} bytes of {}, but found {}", bytes, what, found);
}

std::uint64_t DataFile::read_number(std::int64_t offset, int bytes, std::string_view what) const {
  std::uint64_t number = 0;
  std::memcpy(&number, read(offset, bytes, what).data(), bytes);
  return number;
}

std::int64_t DataFile::tensor_bytes(DType dtype, const Shape& shape) const {
  if (shape.size() > kMaxRank) {
    refuse("a tensor has {} axes, and the limit is {}", shape.size(), kMaxRank);
  }
  // The strides of an empty tensor must fit too, so a size of 0 excuses nothing.
  std::int64_t span = dtype_bytes(dtype);
  for (const std::int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(span, std::max<std::int64_t>(size, 1), &span)) {
      refuse("the header claims {}, which is impossibly large", type_text(dtype, shape));
    }
  }
  return storage_bytes(dtype, element_count(shape));
}

void DataFile::refuse_format(std::string_view expected) const {
  const std::string start = read(0, std::min<std::int64_t>(size(), 32), "signature");
  for (const Signature& signature : kSignatures) {
    if (start.starts_with(signature.start)) {
      refuse("expected a {} file, but {}", expected, signature.advice);
    }
  }
  refuse("expected a {} file, but it starts with '{}'", expected, excerpt(start.substr(0, 12)));
}

std::string excerpt(std::string_view text) {
  constexpr std::size_t kLongest = 120;
  std::string result;
  for (const char c : text.substr(0, kLongest)) {
    if (c >= ' ' && c <= '~') {
      result += c;
    } else {
      result += fmt::format("\\x{:02x}", static_cast<unsigned char>(c));
    }
  }
  return text.size() > kLongest ? result + "..." : result;
}

}  // namespace kiln::io
