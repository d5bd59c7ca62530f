#include "runtime/io/npy.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/dtype.hpp"
#include "base/shape.hpp"
#include "runtime/io/data_file.hpp"
#include "runtime/io/npy_header.hpp"

namespace kiln::io {
namespace {

/// NumPy's kind and size for each dtype, in the order of DType. Those that NumPy lacks are as
/// ml_dtypes writes them, where "V" is mere bytes, and an i4 has a byte to itself.
constexpr std::array<std::string_view, kDTypeCount> kTypeCodes = {
    "b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "V2", "f4", "f8", "V1", "f1", "V1"};

std::string_view type_code(DType dtype) {
  return kTypeCodes.at(static_cast<std::size_t>(dtype));
}

DType stored_dtype(const DataFile& file, std::string_view descriptor,
                   std::optional<DType> declared) {
  const std::string_view code =
      descriptor.substr(std::min(descriptor.find_first_not_of("<>|="), descriptor.size()));
  if (code.starts_with('O')) {
    file.refuse(
        "expected an array of numbers, but it holds pickled objects, which Kiln never loads");
  }
  const auto* const found = std::ranges::find(kTypeCodes, code);
  if (found == kTypeCodes.end()) {
    file.refuse("expected bool, integers or real floats of up to 64 bits, but it holds '{}'",
                excerpt(descriptor));
  }
  if (!code.starts_with('V')) {
    return static_cast<DType>(found - kTypeCodes.begin());
  }
  if (declared && type_code(*declared) == code) {
    return *declared;
  }
  file.refuse("{}it holds untyped elements ('{}'), which are read only where {} is declared",
              declared ? fmt::format("expected {}, but ", dtype_name(*declared)) : "", descriptor,
              code == "V2" ? "bf16" : "f8e4m3 or i4");
}

void swap_bytes(std::string& bytes, int width) {
  for (auto element = bytes.begin(); element != bytes.end(); element += width) {
    std::reverse(element, element + width);
  }
}

std::string to_row_major(const std::string& bytes, const Shape& shape, int width) {
  Shape strides(shape.size(), width);
  for (std::size_t axis = 1; axis < shape.size(); ++axis) {
    strides[axis] = strides[axis - 1] * shape[axis - 1];
  }
  std::string result(bytes.size(), '\0');
  Shape position(shape.size(), 0);
  std::int64_t from = 0;
  for (std::size_t to = 0; to < result.size(); to += width) {
    std::memcpy(&result[to], &bytes[from], width);
    for (std::size_t axis = shape.size(); axis-- > 0;) {
      from += strides[axis];
      if (++position[axis] < shape[axis]) {
        break;
      }
      from -= strides[axis] * shape[axis];
      position[axis] = 0;
    }
  }
  return result;
}

}  // namespace

Array read_npy(const std::filesystem::path& path, std::optional<DType> dtype) {
  const DataFile file(path);
  const NpyHeader header = read_npy_header(file);
  const DType stored = stored_dtype(file, header.descriptor, dtype);
  Array array = {.dtype = stored == i4 ? i8 : stored, .shape = header.shape};

  const std::int64_t bytes = file.tensor_bytes(array.dtype, array.shape);
  const std::string type = type_text(stored, array.shape);
  if (file.size() - header.data_offset > bytes) {
    file.refuse(
        "expected {} bytes of {}, but found {}; the header is damaged, or more than one "
        "array was saved",
        bytes, type, file.size() - header.data_offset);
  }
  array.bytes = file.read(header.data_offset, bytes, type);

  const int width = dtype_bytes(array.dtype);
  if (header.descriptor.starts_with('>')) {
    swap_bytes(array.bytes, width);
  }
  if (header.fortran_order) {
    array.bytes = to_row_major(array.bytes, array.shape, width);
  }
  if (stored == i4) {
    return cast(array, i4);
  }
  return conform(std::move(array), dtype.value_or(stored), file.name());
}

std::string encode_npy(Array array) {
  const DType dtype = numpy_dtype(array.dtype);
  if (dtype != array.dtype) {
    array = cast(array, dtype);
  }
  const std::string descriptor =
      fmt::format("{}{}", dtype_bytes(dtype) == 1 ? '|' : '<', type_code(dtype));
  return npy_header_text(descriptor, array.shape) + array.bytes;
}

}  // namespace kiln::io
