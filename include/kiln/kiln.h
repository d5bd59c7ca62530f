/* Kiln's C API, in C99. Its functions, structures and numbers keep their meaning across releases.
 *
 * A function that can fail returns a status, and no exception leaves it. On failure it sets a
 * handle that it would have made to NULL. Any thread may use any handle until it is destroyed;
 * destroying NULL does nothing. A device is named "cpu", "cuda:N", "hip:N" or "emu:TARGET", and
 * NULL means the best one present.
 *
 * A struct of options starts with its own `size`, so that later releases can add fields. A field
 * that is zero has its default, and NULL for the struct gives every default. */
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

/* The library's release, such as "0.1.0". */
KILN_API const char* kiln_version(void);

/* Changes a setting of the whole process, such as "cache_dir", spelt as in the environment. */
KILN_API kiln_status kiln_set_option(const char* name, const char* value);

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

#define KILN_MAX_RANK 16

/* A dtype, and the first `rank` sizes of `shape`. */
typedef struct kiln_type {
  kiln_dtype dtype;
  int32_t rank;
  int64_t shape[KILN_MAX_RANK];
} kiln_type;

/* Devices. Their names last as long as the process. */

/* Sets `count`, and writes the first `capacity` names: the GPUs present, then the CPU. */
KILN_API kiln_status kiln_device_list(const char** names, size_t capacity, size_t* count);

/* The name under which the caller's own CUcontext is a device. */
KILN_API kiln_status kiln_device_borrow(void* context, const char** name);

/* Waits for every stream, and fails if a kernel reported a fault. */
KILN_API kiln_status kiln_device_synchronize(const char* device);

#define KILN_NO_LIMIT UINT64_MAX

/* In bytes. Later releases may add fields at the end. */
typedef struct kiln_memory_usage {
  uint64_t used;   /* By live tensors and by streams' temporaries. */
  uint64_t peak;   /* The most that `used` has been. */
  uint64_t cached; /* Released, and kept for reuse. */
  uint64_t pinned; /* Host memory that live pinned tensors use. */
  uint64_t free;   /* What no process holds. */
  uint64_t total;
  uint64_t limit;
} kiln_memory_usage;

/* `size` is sizeof(kiln_memory_usage). */
KILN_API kiln_status kiln_device_get_memory_usage(const char* device, kiln_memory_usage* usage,
                                                  size_t size);

/* Caps `used + cached`. An allocation that would pass it fails, and the device stays usable. */
KILN_API kiln_status kiln_device_set_memory_limit(const char* device, uint64_t bytes);

/* Gives the cached memory and the streams' temporaries back. It may wait for the device. */
KILN_API kiln_status kiln_device_release_cached_memory(const char* device);

/* Streams and events */

typedef struct kiln_stream kiln_stream;
typedef struct kiln_event kiln_event;

/* A new queue of work. */
KILN_API kiln_status kiln_stream_create(const char* device, kiln_stream** stream);

/* The device's default stream. Destroying the handle leaves the stream. */
KILN_API kiln_status kiln_stream_default(const char* device, kiln_stream** stream);

/* The caller's own CUstream or cudaStream_t, which may be capturing a graph. */
KILN_API kiln_status kiln_stream_borrow(const char* device, void* handle, kiln_stream** stream);

/* Waits for the work so far, and fails if a kernel reported a fault. */
KILN_API kiln_status kiln_stream_synchronize(kiln_stream* stream);

/* Its CUstream, for the caller's own work. NULL for the default stream, and off CUDA. */
KILN_API kiln_status kiln_stream_get_handle(const kiln_stream* stream, void** handle);

/* Marks the end of the work so far. */
KILN_API kiln_status kiln_stream_record(kiln_stream* stream, kiln_event** event);

/* Holds later work back until `event`, which may be another device's, has happened. */
KILN_API kiln_status kiln_stream_wait(kiln_stream* stream, const kiln_event* event);

KILN_API void kiln_stream_destroy(kiln_stream* stream);

/* Waits for the work before it. */
KILN_API kiln_status kiln_event_synchronize(const kiln_event* event);

/* Sets `done` to 1 or 0, and never waits. */
KILN_API kiln_status kiln_event_is_done(const kiln_event* event, int32_t* done);

/* Device time from `start` to `end`. Waits for both. */
KILN_API kiln_status kiln_event_seconds_between(const kiln_event* start, const kiln_event* end,
                                                double* seconds);

KILN_API void kiln_event_destroy(kiln_event* event);

/* Tensors */

typedef struct kiln_tensor kiln_tensor;

typedef int32_t kiln_memory_kind;
enum {
  KILN_MEMORY_DEVICE = 0,
  KILN_MEMORY_PINNED = 1,  /* Host memory that the device reaches. Its copies are asynchronous. */
  KILN_MEMORY_UNIFIED = 2, /* The driver moves it to whichever side uses it. */
  KILN_MEMORY_SHARED = 3   /* The device's own, which other processes can open. */
};

/* Dense, row-major and uninitialised. Any stream may use it at once. */
KILN_API kiln_status kiln_tensor_create(const char* device, kiln_memory_kind memory,
                                        kiln_dtype dtype, size_t rank, const int64_t* shape,
                                        kiln_tensor** tensor);

/* A dense copy of host memory, of which `size` must be exactly the tensor's bytes. */
KILN_API kiln_status kiln_tensor_from_bytes(const char* device, const void* bytes, size_t size,
                                            kiln_dtype dtype, size_t rank, const int64_t* shape,
                                            kiln_tensor** tensor);

/* Describes the caller's memory on `device`, which must outlive the work that uses it. `data` is
 * the element whose indices are all 0. `strides` are in elements; NULL means dense and row-major.
 */
KILN_API kiln_status kiln_tensor_borrow(const char* device, void* data, kiln_dtype dtype,
                                        size_t rank, const int64_t* shape, const int64_t* strides,
                                        kiln_tensor** tensor);

/* The same memory, `offset` elements on, which it keeps alive. It must not reach outside. */
KILN_API kiln_status kiln_tensor_view(const kiln_tensor* whole, size_t rank, const int64_t* shape,
                                      const int64_t* strides, int64_t offset, kiln_tensor** view);

/* Later releases may add fields at the end. */
typedef struct kiln_tensor_info {
  kiln_type type;
  int64_t strides[KILN_MAX_RANK]; /* In elements. */
  void* data;
  const char* device;
  uint64_t bytes; /* Of a dense copy. */
  kiln_memory_kind memory;
  int32_t is_read_only;
} kiln_tensor_info;

/* `size` is sizeof(kiln_tensor_info). */
KILN_API kiln_status kiln_tensor_get_info(const kiln_tensor* tensor, kiln_tensor_info* info,
                                          size_t size);

/* Waits for `stream`, then writes the elements in row-major order. `size` must be their bytes. */
KILN_API kiln_status kiln_tensor_to_bytes(const kiln_tensor* tensor, kiln_stream* stream,
                                          void* bytes, size_t size);

/* Overwrites `tensor` in order on `stream`. Both are dense and of one type, on any devices. */
KILN_API kiln_status kiln_tensor_copy_from(kiln_tensor* tensor, kiln_stream* stream,
                                           const kiln_tensor* source);

/* DLPack's own header defines this. Neither function copies or waits. */
struct DLManagedTensorVersioned;

/* Takes `managed` over, unless it fails. */
KILN_API kiln_status kiln_tensor_from_dlpack(struct DLManagedTensorVersioned* managed,
                                             kiln_tensor** tensor);

/* The memory stays valid until the receiver calls the deleter. */
KILN_API kiln_status kiln_tensor_to_dlpack(const kiln_tensor* tensor,
                                           struct DLManagedTensorVersioned** managed);

/* A line with which another process of this user can open a tensor of KILN_MEMORY_SHARED. Valid
 * until this thread next asks. Keep the tensor until the others have destroyed theirs. */
KILN_API kiln_status kiln_tensor_share(const kiln_tensor* tensor, const char** text);
KILN_API kiln_status kiln_tensor_open_shared(const char* text, kiln_tensor** tensor);

/* Safe while work that uses the tensor is in flight. */
KILN_API void kiln_tensor_destroy(kiln_tensor* tensor);

/* Functions */

typedef struct kiln_function kiln_function;

enum {
  KILN_FAST_MATH = 1,     /* Gives up exact rounding for speed. */
  KILN_NO_FUSION = 2,     /* Each operation of a function is a kernel of its own. */
  KILN_CHECKED = 4,       /* Every check: bounds, overflow, assertions and printing. */
  KILN_CHECKED_BOUNDS = 8 /* Bounds alone. */
};

typedef struct kiln_function_options {
  size_t size;    /* sizeof(kiln_function_options) */
  uint64_t flags; /* Any of the above. */
} kiln_function_options;

/* The `def` called `name` in `.kiln` text, or the last one if `name` is NULL. */
KILN_API kiln_status kiln_function_parse(const char* text, const char* name,
                                         const kiln_function_options* options,
                                         kiln_function** function);
KILN_API kiln_status kiln_function_load(const char* path, const char* name,
                                        const kiln_function_options* options,
                                        kiln_function** function);

KILN_API void kiln_function_destroy(kiln_function* function);

enum {
  KILN_ARGUMENT_TENSOR = 0,
  KILN_ARGUMENT_REAL = 1,
  KILN_ARGUMENT_INTEGER = 2,
  KILN_ARGUMENT_UNSIGNED = 3, /* The bits of `integer`, as a uint64_t. */
  KILN_ARGUMENT_ADDRESS = 4,  /* Only for a custom kernel: `data` is a device address, or NULL. */
  KILN_ARGUMENT_BYTES = 5     /* Likewise: the `size` bytes at `data` are a struct's. */
};

/* Only the fields that `kind` names are read. A number is converted to its parameter's dtype, and
 * refused if it does not fit. */
typedef struct kiln_argument {
  int32_t kind;
  const kiln_tensor* tensor;
  double real;
  int64_t integer;
  const void* data;
  size_t size;
} kiln_argument;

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

/* Launches on `stream`, into new tensors. `result_count` must be the number of results. */
KILN_API kiln_status kiln_function_call(const kiln_function* function, kiln_stream* stream,
                                        const kiln_argument* arguments, size_t argument_count,
                                        kiln_tensor** results, size_t result_count);

/* Compiles for calls like this one, and launches nothing. */
KILN_API kiln_status kiln_function_prepare(const kiln_function* function,
                                           const kiln_argument* arguments, size_t argument_count);

/* The sizes that a named dimension may have, both ends included. */
typedef struct kiln_size_range {
  const char* dimension;
  int64_t min;
  int64_t max;
} kiln_size_range;

/* Compiles for calls like this one at any sizes in the ranges, and launches nothing. */
KILN_API kiln_status kiln_function_precompile(const kiln_function* function,
                                              const kiln_argument* arguments, size_t argument_count,
                                              const kiln_size_range* ranges, size_t range_count);

typedef struct kiln_tune_options {
  size_t size;        /* sizeof(kiln_tune_options) */
  int64_t candidates; /* How many schedules to try for each problem. */
  /* Is given a line for people, and `context`, at each step. */
  void (*progress)(const char* line, void* context);
  void* context;
} kiln_tune_options;

/* Checks and times the schedules for calls like this one, on scratch memory, and stores the winners
 * for later calls and processes. */
KILN_API kiln_status kiln_function_tune(const kiln_function* function,
                                        const kiln_argument* arguments, size_t argument_count,
                                        const kiln_tune_options* options);

/* What such a call would launch, for people to read. Valid until this thread next asks. */
KILN_API kiln_status kiln_function_explain(const kiln_function* function,
                                           const kiln_argument* arguments, size_t argument_count,
                                           const char** text);

/* Bundles: programs that `kiln compile` made ahead of time. Trust one as you would a library. */

typedef struct kiln_bundle kiln_bundle;
typedef struct kiln_kernel kiln_kernel;

/* A bundle that is damaged, or needs a newer Kiln, is refused. */
KILN_API kiln_status kiln_bundle_load(const char* path, kiln_bundle** bundle);

/* It keeps a copy of the bytes. */
KILN_API kiln_status kiln_bundle_from_bytes(const void* bytes, size_t size, kiln_bundle** bundle);

/* Each sets `count`, and writes the first `capacity` names, which last as long as the bundle. */
KILN_API kiln_status kiln_bundle_list_functions(const kiln_bundle* bundle, const char** names,
                                                size_t capacity, size_t* count);
KILN_API kiln_status kiln_bundle_list_kernels(const kiln_bundle* bundle, const char** names,
                                              size_t capacity, size_t* count);
KILN_API kiln_status kiln_bundle_list_targets(const kiln_bundle* bundle, const char** names,
                                              size_t capacity, size_t* count);

/* The program called `name`, or with NULL the only one. It never compiles, and outlives `bundle`.
 */
KILN_API kiln_status kiln_bundle_function(const kiln_bundle* bundle, const char* name,
                                          kiln_function** function);

/* Likewise for a custom kernel. A template's name has its arguments: "scale<float, 4>". */
KILN_API kiln_status kiln_bundle_kernel(const kiln_bundle* bundle, const char* name,
                                        kiln_kernel** kernel);

/* From now on, any function or kernel that the bundle holds looks there before it compiles. */
KILN_API kiln_status kiln_bundle_install(const kiln_bundle* bundle);

KILN_API void kiln_bundle_destroy(kiln_bundle* bundle);

/* Custom kernels, in CUDA-style C++ */

/* Each list ends with NULL, or is NULL. */
typedef struct kiln_kernel_options {
  size_t size;                           /* sizeof(kiln_kernel_options) */
  uint64_t flags;                        /* KILN_FAST_MATH, and the two for checks. */
  const char* const* template_arguments; /* As they are written between the angle brackets. */
  const char* const* defines;            /* A macro's name, then its value, and so on. */
  const char* const* headers;            /* The name that includes one, then its text, and so on. */
  const char* const* include_folders;
  const char* const* variables; /* Those that kiln_kernel_read and _write are to reach. */
} kiln_kernel_options;

/* The `__global__` function called `name`, or with NULL the only one. It is compiled, or found in
 * the cache, at its first use on each device. */
KILN_API kiln_status kiln_kernel_parse(const char* source, const char* name,
                                       const kiln_kernel_options* options, kiln_kernel** kernel);
KILN_API kiln_status kiln_kernel_load(const char* path, const char* name,
                                      const kiln_kernel_options* options, kiln_kernel** kernel);

/* Compiles and loads it, and launches nothing. */
KILN_API kiln_status kiln_kernel_prepare(const kiln_kernel* kernel, const char* device);

enum {
  KILN_GRID_COVERING = 0, /* At least `size` threads along x, in the blocks that suit the device. */
  KILN_GRID_LOOPING = 1,  /* For a kernel that strides over `size` items. */
  KILN_GRID_EXACT = 2     /* `blocks` of `threads`. Give 1 for an axis that is not used. */
};

typedef struct kiln_grid {
  int32_t kind;
  int64_t size;
  int64_t blocks[3];
  int64_t threads[3];
  int64_t shared_bytes; /* Dynamic shared memory for each block. */
} kiln_grid;

/* Checks the grid, and each argument against its parameter, then launches on `stream`. */
KILN_API kiln_status kiln_kernel_launch(const kiln_kernel* kernel, kiln_stream* stream,
                                        const kiln_grid* grid, const kiln_argument* arguments,
                                        size_t argument_count);

/* Copy to or from the start of a `__device__` or `__constant__` variable, in order on `stream`. */
KILN_API kiln_status kiln_kernel_write(const kiln_kernel* kernel, kiln_stream* stream,
                                       const char* variable, const void* bytes, size_t size);
KILN_API kiln_status kiln_kernel_read(const kiln_kernel* kernel, kiln_stream* stream,
                                      const char* variable, void* bytes, size_t size);

KILN_API void kiln_kernel_destroy(kiln_kernel* kernel);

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
