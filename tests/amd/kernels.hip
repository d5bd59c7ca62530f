// Kernels for the tests of the HSA back end. They compile with hipRTC and for the emulator.

// The result depends on the order of the launches.
extern "C" __global__ void append(unsigned* values, unsigned digit) {
  const unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
  values[index] = values[index] * 3 + digit;
}

// Reads the hidden arguments, and needs both group and private memory.
extern "C" __global__ void __launch_bounds__(256) describe(unsigned* sizes, unsigned rotation) {
  __shared__ unsigned exchanged[256];
  volatile unsigned own[64];
  const unsigned seen[6] = {gridDim.x, gridDim.y, gridDim.z, blockDim.x, blockDim.y, blockDim.z};
  for (unsigned number = 0; number < 64; ++number) {
    own[(number + rotation) % 64] = seen[number % 6];
  }
  const unsigned thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  exchanged[thread] = own[(thread + rotation) % 64];
  __syncthreads();
  if (thread == 0) {
    for (unsigned number = 0; number < 6; ++number) {
      sizes[number] = exchanged[number];
    }
  }
}

// Fills in a FaultRecord.
extern "C" __global__ void report(long long* record, long long value, long long limit) {
  record[0] = 1;
  record[1] = value;
  record[2] = limit;
}
