#include "check.h"

enum { COUNT = 100 };

static const char* const kSource =
    "#include \"line.h\"\n"
    "__device__ int offset;\n"
    "template <class T>\n"
    "__global__ void fill(T* out, int count, Line line, const T* absent) {\n"
    "  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * "
    "blockDim.x)\n"
    "    out[i] = (line.slope * i + line.start + offset) * FACTOR + (absent != nullptr);\n"
    "}\n";

static kiln_kernel* make_fill(void) {
  kiln_kernel_options options = {
      .size = sizeof options,
      .template_arguments = (const char*[]){"float", NULL},
      .defines = (const char*[]){"FACTOR", NULL},
      .headers = (const char*[]){"line.h", "struct Line { float slope, start; };", NULL},
      .variables = (const char*[]){"offset", NULL}};
  kiln_kernel* kernel = NULL;
  CHECK_FAILS(kiln_kernel_parse(kSource, NULL, &options, &kernel), KILN_ERROR_ARGUMENT, "FACTOR");
  options.defines = (const char*[]){"FACTOR", "2", NULL};
  CHECK(kiln_kernel_parse(kSource, "fill", &options, &kernel) == KILN_OK);
  return kernel;
}

void test_kernels(const char* device) {
  kiln_kernel* fill = NULL;
  CHECK_FAILS(kiln_kernel_load("missing.cu", NULL, NULL, &fill), KILN_ERROR_IO, "missing.cu");
  fill = make_fill();
  CHECK(kiln_kernel_prepare(fill, device) == KILN_OK);
  kiln_stream* stream = NULL;
  kiln_tensor* out = NULL;
  CHECK(kiln_stream_create(device, &stream) == KILN_OK);
  CHECK(kiln_tensor_create(device, 0, KILN_F32, 1, (int64_t[]){COUNT}, &out) == KILN_OK);

  const float line[2] = {0.5F, 3};
  kiln_argument arguments[4] = {{.tensor = out},
                                {.kind = KILN_ARGUMENT_INTEGER, .integer = COUNT},
                                {.kind = KILN_ARGUMENT_BYTES, .data = line, .size = sizeof line},
                                {.kind = KILN_ARGUMENT_ADDRESS}};
  const kiln_grid grids[3] = {
      {.size = COUNT},
      {.kind = KILN_GRID_LOOPING, .size = COUNT},
      {.kind = KILN_GRID_EXACT, .blocks = {2, 1, 1}, .threads = {32, 1, 1}}};
  for (int32_t round = 0; round < 3; ++round) {
    float found[COUNT] = {0};
    int32_t offset = -1;
    CHECK(kiln_kernel_write(fill, stream, "offset", &round, sizeof round) == KILN_OK);
    CHECK(kiln_kernel_launch(fill, stream, &grids[round], arguments, 4) == KILN_OK);
    CHECK(kiln_tensor_to_bytes(out, stream, found, sizeof found) == KILN_OK);
    for (int i = 0; i < COUNT; ++i) {
      CHECK(found[i] == i + 6 + 2 * round);
    }
    CHECK(kiln_kernel_read(fill, stream, "offset", &offset, sizeof offset) == KILN_OK);
    CHECK(offset == round);
  }

  const kiln_grid no_threads = {.kind = KILN_GRID_EXACT, .blocks = {1, 1, 1}};
  CHECK_FAILS(kiln_kernel_launch(fill, stream, &no_threads, arguments, 4), KILN_ERROR_ARGUMENT,
              "threads");
  CHECK(kiln_kernel_launch(fill, stream, grids, arguments, 3) == KILN_ERROR_ARGUMENT);
  arguments[2].size = 4;
  CHECK(kiln_kernel_launch(fill, stream, grids, arguments, 4) != KILN_OK);
  CHECK(strstr(kiln_last_error(), "struct line") != NULL);

  kiln_tensor_destroy(out);
  kiln_stream_destroy(stream);
  kiln_kernel_destroy(fill);
}
