/* What programs that were built against an earlier release rely on. These numbers never change. */
#include <stddef.h>

#include "check.h"

static void test_layouts(void) {
  CHECK(sizeof(kiln_type) == 136 && offsetof(kiln_type, shape) == 8);
  CHECK(sizeof(kiln_argument) == 48 && offsetof(kiln_argument, data) == 32);
  CHECK(sizeof(kiln_size_range) == 24 && offsetof(kiln_size_range, max) == 16);
  CHECK(sizeof(kiln_grid) == 72 && offsetof(kiln_grid, threads) == 40);
  /* These may grow at the end. */
  CHECK(offsetof(kiln_statistics, compiler_seconds) == 32);
  CHECK(offsetof(kiln_memory_usage, limit) == 48);
  CHECK(offsetof(kiln_tensor_info, data) == 264 && offsetof(kiln_tensor_info, is_read_only) == 292);
  CHECK(offsetof(kiln_kernel_options, variables) == 48);
}

static void test_other_releases_structs(void) {
  struct {
    kiln_statistics known;
    int64_t later;
  } longer = {.later = -1};
  CHECK(kiln_get_statistics(&longer.known, sizeof longer) == KILN_OK);
  CHECK(longer.known.launches > 0 && longer.later == 0);
  kiln_statistics shorter = {.compiled = -1};
  CHECK(kiln_get_statistics(&shorter, sizeof shorter.launches) == KILN_OK);
  CHECK(shorter.launches > 0 && shorter.compiled == -1);

  const char* const source = "__global__ void nothing() {}";
  struct {
    kiln_kernel_options known;
    int64_t later;
  } options = {.known = {.size = sizeof options}};
  kiln_kernel* kernel = NULL;
  CHECK(kiln_kernel_parse(source, NULL, &options.known, &kernel) == KILN_OK);
  kiln_kernel_destroy(kernel);
  options.later = 1;
  CHECK_FAILS(kiln_kernel_parse(source, NULL, &options.known, &kernel), KILN_ERROR_ARGUMENT,
              "does not know");
  /* An earlier release's struct would be shorter, and what follows it is not read. */
  options.known.size = offsetof(kiln_kernel_options, defines);
  options.known.defines = (const char* const[]){"NO_VALUE", NULL};
  CHECK(kiln_kernel_parse(source, NULL, &options.known, &kernel) == KILN_OK);
  kiln_kernel_destroy(kernel);
  options.known.size = 0;
  CHECK_FAILS(kiln_kernel_parse(source, NULL, &options.known, &kernel), KILN_ERROR_ARGUMENT,
              "sizeof");
}

/* Every pointer is NULL, and there is something to read or write through each that has a count. */
static void test_null_pointers(void) {
  const kiln_status statuses[] = {
      kiln_set_option(NULL, NULL),
      kiln_device_list(NULL, 1, NULL),
      kiln_device_borrow(NULL, NULL),
      kiln_device_get_memory_usage("cpu", NULL, 8),
      kiln_stream_default("cpu", NULL),
      kiln_stream_get_handle(NULL, NULL),
      kiln_stream_record(NULL, NULL),
      kiln_stream_wait(NULL, NULL),
      kiln_event_synchronize(NULL),
      kiln_event_is_done(NULL, NULL),
      kiln_event_seconds_between(NULL, NULL, NULL),
      kiln_tensor_create("cpu", 0, 0, 1, NULL, NULL),
      kiln_tensor_from_bytes("cpu", NULL, 1, 0, 1, NULL, NULL),
      kiln_tensor_view(NULL, 1, NULL, NULL, 0, NULL),
      kiln_tensor_get_info(NULL, NULL, 8),
      kiln_tensor_to_bytes(NULL, NULL, NULL, 1),
      kiln_tensor_copy_from(NULL, NULL, NULL),
      kiln_tensor_from_dlpack(NULL, NULL),
      kiln_tensor_to_dlpack(NULL, NULL),
      kiln_tensor_share(NULL, NULL),
      kiln_tensor_open_shared(NULL, NULL),
      kiln_function_result_types(NULL, NULL, 1, NULL, 1, NULL),
      kiln_function_call(NULL, NULL, NULL, 1, NULL, 1),
      kiln_function_precompile(NULL, NULL, 1, NULL, 1),
      kiln_function_explain(NULL, NULL, 1, NULL),
      kiln_bundle_load(NULL, NULL),
      kiln_bundle_from_bytes(NULL, 1, NULL),
      kiln_bundle_list_functions(NULL, NULL, 1, NULL),
      kiln_bundle_list_kernels(NULL, NULL, 1, NULL),
      kiln_bundle_list_targets(NULL, NULL, 1, NULL),
      kiln_bundle_function(NULL, NULL, NULL),
      kiln_bundle_kernel(NULL, NULL, NULL),
      kiln_bundle_install(NULL),
      kiln_kernel_parse(NULL, NULL, NULL, NULL),
      kiln_kernel_load(NULL, NULL, NULL, NULL),
      kiln_kernel_prepare(NULL, "cpu"),
      kiln_kernel_launch(NULL, NULL, NULL, NULL, 1),
      kiln_kernel_write(NULL, NULL, NULL, NULL, 1),
      kiln_kernel_read(NULL, NULL, NULL, NULL, 1),
      kiln_get_statistics(NULL, 8),
  };
  for (size_t i = 0; i < sizeof statuses / sizeof statuses[0]; ++i) {
    CHECK(statuses[i] == KILN_ERROR_ARGUMENT);
  }
  kiln_event_destroy(NULL);
  kiln_bundle_destroy(NULL);
  kiln_kernel_destroy(NULL);
}

void test_abi(void) {
  CHECK(strchr(kiln_version(), '.') != NULL);
  CHECK_FAILS(kiln_set_option("colour", "red"), KILN_ERROR_ARGUMENT, "colour");
  test_layouts();
  test_other_releases_structs();
  test_null_pointers();
}
