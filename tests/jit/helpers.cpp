#include "tests/jit/helpers.hpp"

#include <cmath>

namespace kiln::test {

Tensor whole_numbers(const Shape& shape, DType dtype) {
  static thread_local Random random(7);
  return upload(random.array(dtype, shape, Values::whole));
}

Tensor tensor_of(const Numbers& values, DType dtype) {
  return upload(array_of(dtype, values));
}

Tensor poisoned(const Shape& shape, DType dtype) {
  return upload(filled(dtype, shape, std::nan("")));
}

Numbers values_of(const Tensor& tensor) {
  tensor.device().synchronize();
  const HostArray array = download(tensor);
  Numbers values;
  for (std::int64_t i = 0; i < array.size(); ++i) {
    values.push_back(array.get(i).to_double());
  }
  return values;
}

}  // namespace kiln::test
