/* Kiln's C API, in C99. Its functions, structures and numbers keep their meaning across releases.
 *
 * A function that can fail returns a status, and no exception leaves it. On failure it sets a
 * handle that it would have made to NULL. Any thread may use any handle until it is destroyed;
 * destroying NULL does nothing. A device is named "cpu", "cuda:N", "hip:N" or "emu:TARGET", and
 * NULL means the best one present. */
#ifndef KILN_KILN_H
#define KILN_KILN_H

#include <stddef.h>
#include <stdint.h>

#include "kiln/export.h"

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-*, readability-identifier-naming, performance-enum-size): this is C. */

typedef int32_t kiln_status;
enum {
  KILN_OK = 0,
  KILN_ERROR_ARGUMENT = 1,      /* A call's arguments or options are wrong. */
  KILN_ERROR_SYNTAX = 2,        /* Program text is malformed. */
  KILN_ERROR_SHAPE = 3,         /* Shapes or axes do not fit. */
  KILN_ERROR_DTYPE = 4,         /* Dtypes do not fit. */
  KILN_ERROR_IO = 5,            /* A file is missing or damaged. */
  KILN_ERROR_UNAVAILABLE = 6,   /* A device or a vendor's library is not present. */
  KILN_ERROR_COMPILE = 7,       /* A compiler failed, or compiling is forbidden. */
  KILN_ERROR_DEVICE = 8,        /* A driver call failed. */
  KILN_ERROR_OUT_OF_MEMORY = 9, /* The device or the host has no room. */
  KILN_ERROR_FAULT = 10,        /* A kernel reported a fault, such as an index out of range. */
  KILN_ERROR_INTERNAL = 11      /* A bug in Kiln. */
};

/* What went wrong in this thread's latest failure, or "". Valid until its next failure. */
KILN_API const char* kiln_last_error(void);

typedef int32_t kiln_dtype;
enum {
  KILN_BOOL = 0,
  KILN_I8 = 1,
  KILN_I16 = 2,
  KILN_I32 = 3,
  KILN_I64 = 4,
  KILN_U8 = 5,
  KILN_U16 = 6,
  KILN_U32 = 7,
  KILN_U64 = 8,
  KILN_F16 = 9,
  KILN_BF16 = 10,
  KILN_F32 = 11,
  KILN_F64 = 12,
  KILN_F8E4M3 = 13,
  KILN_F8E5M2 = 14,
  KILN_I4 = 15
};

/* Streams */

typedef struct kiln_stream kiln_stream;

/* A new queue of work. */
KILN_API kiln_status kiln_stream_create(const char* device, kiln_stream** stream);

/* The caller's own CUstream or cudaStream_t, which may be capturing a graph. */
KILN_API kiln_status kiln_stream_borrow(const char* device, void* handle, kiln_stream** stream);

/* Waits for the work so far, and fails if a kernel reported a fault. */
KILN_API kiln_status kiln_stream_synchronize(kiln_stream* stream);

KILN_API void kiln_stream_destroy(kiln_stream* stream);

/* Tensors */

typedef struct kiln_tensor kiln_tensor;

/* Describes the caller's memory on `device`, which must outlive the work that uses it. `data` is
 * the element whose indices are all 0. `strides` are in elements; NULL means dense and row-major.
 */
KILN_API kiln_status kiln_tensor_borrow(const char* device, void* data, kiln_dtype dtype,
                                        size_t rank, const int64_t* shape, const int64_t* strides,
                                        kiln_tensor** tensor);

/* Safe while work that uses the tensor is in flight. */
KILN_API void kiln_tensor_destroy(kiln_tensor* tensor);

/* Functions */

typedef struct kiln_function kiln_function;

/* Flags for making a function. */
enum { KILN_FAST_MATH = 1, KILN_NO_FUSION = 2 };

/* The `def` called `name` in `.kiln` text, or the last one if `name` is NULL. */
KILN_API kiln_status kiln_function_parse(const char* text, const char* name, uint32_t flags,
                                         kiln_function** function);
KILN_API kiln_status kiln_function_load(const char* path, const char* name, uint32_t flags,
                                        kiln_function** function);

KILN_API void kiln_function_destroy(kiln_function* function);

enum { KILN_ARGUMENT_TENSOR = 0, KILN_ARGUMENT_REAL = 1, KILN_ARGUMENT_INTEGER = 2 };

/* Only the field that `kind` names is read. A number is converted to its parameter's dtype, and
 * refused if it does not fit. */
typedef struct kiln_argument {
  int32_t kind;
  const kiln_tensor* tensor;
  double real;
  int64_t integer;
} kiln_argument;

#define KILN_MAX_RANK 16

typedef struct kiln_type {
  kiln_dtype dtype;
  int32_t rank;
  int64_t shape[KILN_MAX_RANK];
} kiln_type;

/* Sets `result_count`, and writes the types of the first `capacity` results of such a call. */
KILN_API kiln_status kiln_function_result_types(const kiln_function* function,
                                                const kiln_argument* arguments,
                                                size_t argument_count, kiln_type* types,
                                                size_t capacity, size_t* result_count);

/* Launches on `stream`, into dense `results`, compiling first if the kind of call is new. A result
 * may be exactly an argument's memory, which updates it in place; any other overlap is refused. */
KILN_API kiln_status kiln_function_run(const kiln_function* function, kiln_stream* stream,
                                       const kiln_argument* arguments, size_t argument_count,
                                       kiln_tensor* const* results, size_t result_count);

/* Compiles for calls like this one, and launches nothing. */
KILN_API kiln_status kiln_function_prepare(const kiln_function* function,
                                           const kiln_argument* arguments, size_t argument_count);

typedef void (*kiln_progress)(const char* line, void* context);

/* Checks and times the schedules for calls like this one, on scratch memory, and stores the winners
 * for later calls and processes. It tries `candidates` for each problem, or with 0 the usual
 * number. Unless `progress` is NULL, it is given a line for people, and `context`, at each step. */
KILN_API kiln_status kiln_function_tune(const kiln_function* function,
                                        const kiln_argument* arguments, size_t argument_count,
                                        int32_t candidates, kiln_progress progress, void* context);

/* What such a call would launch, for people to read. Valid until this thread next asks. */
KILN_API kiln_status kiln_function_explain(const kiln_function* function,
                                           const kiln_argument* arguments, size_t argument_count,
                                           const char** text);

/* Statistics */

/* What this process has done so far. Later releases may add fields at the end. */
typedef struct kiln_statistics {
  int64_t launches;
  int64_t compiled;        /* Kernel binaries that a compiler made. */
  int64_t cache_hits;      /* Kernel binaries that a cache had. */
  int64_t variants;        /* Kinds of call that a program was specialised for. */
  double compiler_seconds; /* Spent inside NVRTC, hipRTC, LLVM or the host's compiler. */
} kiln_statistics;

/* `size` is sizeof(kiln_statistics). */
KILN_API kiln_status kiln_get_statistics(kiln_statistics* statistics, size_t size);

/* NOLINTEND(modernize-*, readability-identifier-naming, performance-enum-size) */

#ifdef __cplusplus
}
#endif

#endif
