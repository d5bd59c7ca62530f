#include <stdio.h>
#include <stdlib.h>

#include "check.h"

static void check_shift(const kiln_function* shift) {
  float values[5] = {1, 2, 3, 4, 5};
  float shifted[5] = {0};
  kiln_tensor* x = borrow(values, KILN_F32, 1, (int64_t[]){5}, NULL);
  kiln_tensor* y = borrow(shifted, KILN_F32, 1, (int64_t[]){5}, NULL);
  const kiln_argument arguments[2] = {{.tensor = x}, {.kind = KILN_ARGUMENT_REAL, .real = 0.25}};
  kiln_stream* stream = NULL;
  CHECK(kiln_stream_default("cpu", &stream) == KILN_OK);
  CHECK(kiln_function_run(shift, stream, arguments, 2, &y, 1) == KILN_OK);
  CHECK(kiln_stream_synchronize(stream) == KILN_OK);
  for (int i = 0; i < 5; ++i) {
    CHECK(shifted[i] == values[i] + 0.25);
  }
  kiln_stream_destroy(stream);
  kiln_tensor_destroy(x);
  kiln_tensor_destroy(y);
}

static void check_twice(const kiln_kernel* twice) {
  float values[4] = {1, 2, 3, 4};
  kiln_tensor* x = borrow(values, KILN_F32, 1, (int64_t[]){4}, NULL);
  const kiln_argument arguments[2] = {{.tensor = x}, {.kind = KILN_ARGUMENT_INTEGER, .integer = 3}};
  kiln_stream* stream = NULL;
  CHECK(kiln_stream_default("cpu", &stream) == KILN_OK);
  CHECK(kiln_kernel_launch(twice, stream, &(kiln_grid){.size = 3}, arguments, 2) == KILN_OK);
  CHECK(kiln_stream_synchronize(stream) == KILN_OK);
  CHECK(values[0] == 2 && values[1] == 4 && values[2] == 6 && values[3] == 4);
  kiln_stream_destroy(stream);
  kiln_tensor_destroy(x);
}

static void test_from_bytes(const char* path) {
  enum { ROOM = 1 << 20 };
  char* bytes = malloc(ROOM);
  FILE* file = fopen(path, "rb");
  if (bytes == NULL || file == NULL) {
    abort();
  }
  const size_t size = fread(bytes, 1, ROOM, file);
  CHECK(fclose(file) == 0 && size > 0 && size < ROOM);

  kiln_bundle* bundle = NULL;
  CHECK(kiln_bundle_from_bytes(bytes, size / 2, &bundle) == KILN_ERROR_IO && bundle == NULL);
  CHECK(kiln_bundle_from_bytes(bytes, size, &bundle) == KILN_OK);
  memset(bytes, 0, size);
  free(bytes);
  CHECK(kiln_bundle_install(bundle) == KILN_OK);
  kiln_bundle_destroy(bundle);

  kiln_function* shift = NULL;
  CHECK(kiln_function_parse("def shift(x: f32[N], by: f32): return x + by", NULL, NULL, &shift) ==
        KILN_OK);
  check_shift(shift);
  kiln_function_destroy(shift);
}

void test_bundles(const char* path) {
  const kiln_statistics before = statistics();
  CHECK(kiln_set_option("no_compile", "1") == KILN_OK);
  kiln_bundle* bundle = NULL;
  CHECK_FAILS(kiln_bundle_load("missing.kpack", &bundle), KILN_ERROR_IO, "missing.kpack");
  CHECK(kiln_bundle_load(path, &bundle) == KILN_OK);

  const char* name = "";
  size_t count = 0;
  CHECK(kiln_bundle_list_functions(bundle, NULL, 0, &count) == KILN_OK && count == 1);
  CHECK(kiln_bundle_list_functions(bundle, &name, 1, &count) == KILN_OK);
  CHECK(strcmp(name, "shift") == 0);
  CHECK(kiln_bundle_list_kernels(bundle, &name, 1, &count) == KILN_OK);
  CHECK(count == 1 && strcmp(name, "twice") == 0);
  CHECK(kiln_bundle_list_targets(bundle, &name, 1, &count) == KILN_OK);
  CHECK(count == 1 && strncmp(name, "cpu", 3) == 0);

  kiln_function* shift = NULL;
  CHECK_FAILS(kiln_bundle_function(bundle, "scale", &shift), KILN_ERROR_ARGUMENT, "shift");
  CHECK(kiln_bundle_function(bundle, NULL, &shift) == KILN_OK);
  kiln_kernel* twice = NULL;
  CHECK_FAILS(kiln_bundle_kernel(bundle, "thrice", &twice), KILN_ERROR_ARGUMENT, "twice");
  CHECK(kiln_bundle_kernel(bundle, NULL, &twice) == KILN_OK);
  kiln_bundle_destroy(bundle);
  check_shift(shift);
  check_twice(twice);
  kiln_function_destroy(shift);
  kiln_kernel_destroy(twice);

  test_from_bytes(path);
  CHECK(statistics().compiled == before.compiled);
  CHECK(kiln_set_option("no_compile", "0") == KILN_OK);
}
