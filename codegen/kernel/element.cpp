#include "codegen/kernel/element.hpp"

namespace kiln::codegen {

DType carrier_of(DType dtype) {
  if (dtype == f8e4m3 || dtype == f8e5m2) {
    return u8;
  }
  return dtype == i4 ? i8 : dtype;
}

}  // namespace kiln::codegen
