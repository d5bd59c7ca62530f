// The Euclidean norm of each row of a matrix of any strides: one block a row.
template <class T>
__global__ void row_norms(kiln::View<const T, 2> x, kiln::Span<float> norms) {
  float squares = 0;
  for (int column = threadIdx.x; column < x.size(1); column += blockDim.x) {
    const float value = x(blockIdx.x, column);
    squares += value * value;
  }
  squares = kiln::block_sum(squares);
  if (threadIdx.x == 0) {
    norms[blockIdx.x] = sqrtf(squares);
  }
}
