/* The C API, from C99, through the shared library: test_c_api GPU [BUNDLE].
 * Without the bundle of this folder's sources, it runs only what uses the GPU, real or emulated. */
#include <stdio.h>

#include "check.h"

enum { SKIPPED = 77 };

static int failures = 0;

void check(int holds, const char* what, const char* file, int line) {
  if (!holds) {
    printf("%s:%d: %s is false; the last error is '%s'\n", file, line, what, kiln_last_error());
    ++failures;
  }
}

kiln_tensor* borrow(void* data, kiln_dtype dtype, size_t rank, const int64_t* shape,
                    const int64_t* strides) {
  kiln_tensor* tensor = NULL;
  CHECK(kiln_tensor_borrow("cpu", data, dtype, rank, shape, strides, &tensor) == KILN_OK);
  return tensor;
}

kiln_statistics statistics(void) {
  kiln_statistics now = {0};
  CHECK(kiln_get_statistics(&now, sizeof now) == KILN_OK);
  return now;
}

int main(int argc, char** argv) {
  if (argc < 2) {
    puts("usage: test_c_api GPU [BUNDLE]");
    return 2;
  }
  if (argc > 2) {
    test_functions();
    test_bundles(argv[2]);
    test_abi();
  } else if (kiln_device_synchronize(argv[1]) == KILN_ERROR_UNAVAILABLE) {
    puts("skipped: needs a GPU");
    return SKIPPED;
  }
  test_tensors(argv[1]);
  test_kernels(argv[1]);
  printf("%d failed\n", failures);
  return failures == 0 ? 0 : 1;
}
