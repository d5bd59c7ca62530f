// What the threads of a wave or a block do together. All of them must make each call. A block may
// have any shape, so its last wave may be partial.
namespace kiln {
namespace detail {

KILN_DEVICE_INLINE int rank_in_block() {
  return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
}

KILN_DEVICE_INLINE int threads_in_block() {
  return blockDim.x * blockDim.y * blockDim.z;
}

KILN_DEVICE_INLINE int threads_in_wave() {
  const int rest = threads_in_block() - rank_in_block() / kWave * kWave;
  return rest < kWave ? rest : kWave;
}

KILN_DEVICE_INLINE u64 wave_members() {
  return ~0ull >> (64 - threads_in_wave());
}

struct Sum {
  template <class Value>
  __device__ Value operator()(Value a, Value b) const {
    return a + b;
  }
};

// Both pass on a NaN.
struct Least {
  template <class Value>
  __device__ Value operator()(Value a, Value b) const {
    return b < a || b != b ? b : a;
  }
};

struct Greatest {
  template <class Value>
  __device__ Value operator()(Value a, Value b) const {
    return b > a || b != b ? b : a;
  }
};

// The words that hold a value, which need have no constructor.
template <class Value>
struct alignas(alignof(Value) > 4 ? alignof(Value) : 4) WordsOf {
  u32 words[(sizeof(Value) + 3) / 4];

  __device__ void set(const Value& value) { copy(words, &value); }

  __device__ Value get(Value result) const {
    copy(&result, words);
    return result;
  }

  static __device__ void copy(void* to, const void* from) {
#ifdef __CUDA_ARCH__
    memcpy(to, from, sizeof(Value));
#else
    __builtin_memcpy(to, from, sizeof(Value));
#endif
  }
};

}  // namespace detail

KILN_DEVICE_INLINE int lane() {
  return detail::rank_in_block() % kWave;
}

// The `value` of thread `source` of this wave. Its type may be a struct.
template <class Value>
KILN_DEVICE_INLINE Value wave_shuffle(Value value, int source) {
  detail::WordsOf<Value> held = {};
  held.set(value);
  for (u32& word : held.words) {
#if defined(KILN_EMULATOR)
    word = kiln_emulator::gather(word, source, detail::wave_members());
#elif defined(__CUDA_ARCH__)
    word = __shfl_sync((u32)detail::wave_members(), word, source);
#else
    word = __builtin_amdgcn_ds_bpermute(source * 4, word);
#endif
  }
  return held.get(value);
}

// A bit for each thread of the wave, set where `holds`.
KILN_DEVICE_INLINE u64 wave_ballot(bool holds) {
#if defined(KILN_EMULATOR)
  return kiln_emulator::vote(holds, detail::wave_members());
#elif defined(__CUDA_ARCH__)
  return __ballot_sync((u32)detail::wave_members(), holds);
#else
  return __ballot(holds);
#endif
}

// Every thread gets the result. `combine` must be associative, and need not commute.
template <class Value, class Combine>
KILN_DEVICE_INLINE Value wave_reduce(Value value, Combine combine) {
  for (int step = 1; step < kWave; step *= 2) {
    const bool present = lane() + step < detail::threads_in_wave();
    const Value later = wave_shuffle(value, present ? lane() + step : lane());
    if (present) {
      value = combine(value, later);
    }
  }
  return wave_shuffle(value, 0);
}

// Each thread gets the combination of its own value and of those before it.
template <class Value, class Combine>
KILN_DEVICE_INLINE Value wave_scan(Value value, Combine combine) {
  for (int step = 1; step < kWave; step *= 2) {
    const bool present = lane() >= step;
    const Value earlier = wave_shuffle(value, present ? lane() - step : lane());
    if (present) {
      value = combine(earlier, value);
    }
  }
  return value;
}

template <class Value, class Combine>
KILN_DEVICE_INLINE Value block_reduce(Value value, Combine combine) {
  __shared__ detail::WordsOf<Value> totals[1024 / kWave];
  value = wave_reduce(value, combine);
  if (lane() == 0) {
    totals[detail::rank_in_block() / kWave].set(value);
  }
  __syncthreads();
  value = totals[0].get(value);
  for (int wave = 1; wave * kWave < detail::threads_in_block(); ++wave) {
    value = combine(value, totals[wave].get(value));
  }
  __syncthreads();  // The next call writes the totals again.
  return value;
}

#define KILN_REDUCTION(name, reduce, Combine)  \
  template <class Value>                       \
  KILN_DEVICE_INLINE Value name(Value value) { \
    return reduce(value, detail::Combine());   \
  }
KILN_REDUCTION(wave_sum, wave_reduce, Sum)
KILN_REDUCTION(wave_min, wave_reduce, Least)
KILN_REDUCTION(wave_max, wave_reduce, Greatest)
KILN_REDUCTION(block_sum, block_reduce, Sum)
KILN_REDUCTION(block_min, block_reduce, Least)
KILN_REDUCTION(block_max, block_reduce, Greatest)
#undef KILN_REDUCTION

}  // namespace kiln
