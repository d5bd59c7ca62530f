#pragma once

#include <cstdint>
#include <string>

#include "kiln/tensor.hpp"
#include "runtime/io/data_file.hpp"

namespace kiln::io {

struct NpyHeader {
  std::string descriptor;  ///< Such as "<f4": byte order, kind and bytes.
  bool fortran_order = false;
  Shape shape;
  std::int64_t data_offset = 0;
};

NpyHeader read_npy_header(const DataFile& file);

/// All that comes before the data in a row-major file of version 1.0.
std::string npy_header_text(std::string_view descriptor, const Shape& shape);

}  // namespace kiln::io
