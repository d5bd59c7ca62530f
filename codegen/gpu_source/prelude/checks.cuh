// The checks that users write: KILN_ASSERT and KILN_PRINTF. Each KILN_CHECK_ macro is 0
// or 1, and if any is 1 then report.cuh came first.
namespace kiln {
namespace detail {

struct SourceLine {
  const char* file;
  unsigned line;
};

// For a default argument. NVRTC can tell the line only from 12.9 on.
#if __has_builtin(__builtin_LINE)
static constexpr __device__ SourceLine callers_line(const char* file = __builtin_FILE(),
                                                    unsigned line = __builtin_LINE()) {
  return {file, line};
}
#else
static constexpr __device__ SourceLine callers_line() {
  return {"", 0};
}
#endif

#if KILN_CHECK_BOUNDS || KILN_CHECK_OVERFLOW || KILN_CHECK_ASSERTIONS || KILN_CHECK_PRINTING
constexpr unsigned kBoundsFault = 4, kOverflowFault = 5, kAssertionFault = 6, kDivisionFault = 7;

// It is in shared memory so that any function can reach it, whichever stream the launch is on.
static __device__ inline FaultChannel*& fault_channel() {
  __shared__ FaultChannel* channel;
  return channel;
}

// Every thread calls this first. On a GPU, racecheck would report their all writing one value.
static __device__ inline void begin_checks(const void* record) {
#ifdef KILN_EMULATOR
  fault_channel() = (FaultChannel*)record;
#else
  if (threadIdx.x + threadIdx.y + threadIdx.z == 0) {
    fault_channel() = (FaultChannel*)record;
  }
  __syncthreads();
#endif
}

static __device__ inline unsigned text_length(const char* text) {
  unsigned length = 0;
#pragma unroll 1
  while (text[length] != 0) {
    ++length;
  }
  return length;
}

static __device__ __attribute__((noinline)) void report_line(FaultChannel* record, unsigned code,
                                                             long long value, long long limit,
                                                             const char* operation,
                                                             const char* file, unsigned line) {
  const unsigned length = text_length(file);
  const char* end_of_path = file + (length > kFaultTextBytes ? length - kFaultTextBytes : 0);
  report_at(record, code, value, limit, operation, end_of_path, line);
}

static __device__ inline void report(unsigned code, long long value, long long limit,
                                     const char* operation, SourceLine at) {
  report_line(fault_channel(), code, value, limit, operation, at.file, at.line);
}
#endif

#if KILN_CHECK_PRINTING
// One argument of KILN_PRINTF. The kinds are those of the host's PrintLog.
struct Printed {
  unsigned kind;
  unsigned long long bits;

  __device__ Printed(const char* text)
      : kind(0), bits((unsigned long long)(text != nullptr ? text : "(null)")) {}
  __device__ Printed(int value) : kind(1), bits(value) {}
  __device__ Printed(unsigned value) : kind(2), bits(value) {}
  __device__ Printed(long value) : kind(3), bits(value) {}
  __device__ Printed(long long value) : kind(3), bits(value) {}
  __device__ Printed(unsigned long value) : kind(4), bits(value) {}
  __device__ Printed(unsigned long long value) : kind(4), bits(value) {}
  __device__ Printed(double value) : kind(5), bits(__double_as_longlong(value)) {}
  __device__ Printed(const void* pointer) : kind(6), bits((unsigned long long)pointer) {}

  __device__ unsigned words() const {
    return kind == 0 ? 2 + text_length((const char*)bits) / 8 : 2;
  }

  // The host leaves the log zeroed, which ends a text.
  __device__ void write(unsigned long long* to) const {
    to[0] = kind;
    if (kind != 0) {
      to[1] = bits;
      return;
    }
    const char* text = (const char*)bits;
#pragma unroll 1
    for (unsigned i = 0; text[i] != 0; ++i) {
      ((char*)(to + 1))[i] = text[i];
    }
  }
};

template <class... Arguments>
static __device__ __attribute__((noinline)) void log_message(FaultChannel* record,
                                                             Arguments... arguments) {
  const unsigned words = (1 + ... + arguments.words());
  // Once the log is full nothing is added to the count, which so never wraps.
  const unsigned start = *(volatile unsigned*)&record->log_used < kLogWords
                             ? atomicAdd(&record->log_used, words)
                             : kLogWords;
  if (start >= kLogWords || words > kLogWords - start) {
    atomicAdd(&record->log_dropped, 1u);
    return;
  }
  unsigned long long* to = record->log + start;
  *to++ = words;
  ((arguments.write(to), to += arguments.words()), ...);
}

template <class... Arguments>
static __device__ inline void print(const char* format, const Arguments&... arguments) {
  log_message(fault_channel(), Printed(format), Printed(arguments)...);
}
#endif

}  // namespace detail
}  // namespace kiln

// A thread carries on after a failed assertion, since others may be waiting for it at a barrier.
#if KILN_CHECK_ASSERTIONS
#define KILN_ASSERT(...)                                                                       \
  ((__VA_ARGS__) ? (void)0                                                                     \
                 : ::kiln::detail::report(::kiln::detail::kAssertionFault, 0, 0, #__VA_ARGS__, \
                                          {__FILE__, __LINE__}))
#else
#define KILN_ASSERT(...) ((void)0)
#endif

#if KILN_CHECK_PRINTING
#define KILN_PRINTF(...) ::kiln::detail::print(__VA_ARGS__)
#else
#define KILN_PRINTF(...) ((void)0)
#endif
