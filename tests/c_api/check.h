/* What the parts of the C API's test share. */
#ifndef KILN_TESTS_C_API_CHECK_H
#define KILN_TESTS_C_API_CHECK_H

#include <string.h>

#include "kiln/kiln.h"

void check(int holds, const char* what, const char* file, int line);

#define CHECK(condition) check(condition, #condition, __FILE__, __LINE__)
#define CHECK_FAILS(call, status, text) \
  CHECK((call) == (status) && strstr(kiln_last_error(), text) != NULL)

/* A pointer to options with these fields. */
#define OPTIONS(type, ...) (&(type){.size = sizeof(type), __VA_ARGS__})

/* On the CPU. */
kiln_tensor* borrow(void* data, kiln_dtype dtype, size_t rank, const int64_t* shape,
                    const int64_t* strides);

kiln_statistics statistics(void);

void test_functions(void);
void test_bundles(const char* path);
void test_abi(void);
void test_tensors(const char* device);
void test_kernels(const char* device);

#endif
