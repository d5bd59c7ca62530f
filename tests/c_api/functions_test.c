#include <pthread.h>

#include "check.h"

static const char* const kProgram =
    "def scale(x: f32[N, 3], by: f32, plus: i8):\n"
    "    return x * by + plus, sum(x, axis=1)\n"
    "def pick(x: f32[N], at: i32[1]):\n"
    "    return take(x, at)\n";

static void test_running(kiln_stream* stream) {
  float columns[6] = {1, 4, 2, 5, 3, 6};
  float scaled[6] = {-1, -1, -1, -1, -1, -1};
  float sums[2] = {-1, -1};
  kiln_tensor* x = borrow(columns, KILN_F32, 2, (int64_t[]){2, 3}, (int64_t[]){1, 2});
  kiln_argument arguments[3] = {{.tensor = x},
                                {.kind = KILN_ARGUMENT_REAL, .real = 0.5},
                                {.kind = KILN_ARGUMENT_INTEGER, .integer = 10}};
  kiln_function* scale = NULL;
  CHECK(kiln_function_parse(kProgram, "scale", NULL, &scale) == KILN_OK);

  kiln_type types[2] = {{0}, {.rank = -1}};
  size_t count = 0;
  CHECK(kiln_function_result_types(scale, arguments, 3, types, 1, &count) == KILN_OK);
  CHECK(count == 2 && types[1].rank == -1);
  CHECK(kiln_function_result_types(scale, arguments, 3, types, 2, &count) == KILN_OK);
  CHECK(types[0].dtype == KILN_F32 && types[0].rank == 2 && types[0].shape[1] == 3);
  CHECK(types[1].rank == 1 && types[1].shape[0] == 2);

  kiln_tensor* results[2] = {borrow(scaled, KILN_F32, 2, types[0].shape, NULL),
                             borrow(sums, KILN_F32, 1, types[1].shape, NULL)};
  CHECK(kiln_function_run(scale, stream, arguments, 3, results, 2) == KILN_OK);
  CHECK(kiln_stream_synchronize(stream) == KILN_OK);
  for (int i = 0; i < 6; ++i) {
    CHECK(scaled[i] == 10 + 0.5 * (i + 1));
  }
  CHECK(sums[0] == 6 && sums[1] == 15);

  const kiln_statistics so_far = statistics();
  CHECK(so_far.launches > 0 && so_far.variants == 1);
  CHECK(so_far.compiled + so_far.cache_hits > 0);
  CHECK(kiln_function_prepare(scale, arguments, 3) == KILN_OK);
  CHECK_FAILS(kiln_function_prepare(scale, arguments, 2), KILN_ERROR_ARGUMENT, "takes 3 arguments");
  const char* text = "";
  CHECK(kiln_function_explain(scale, arguments, 3, &text) == KILN_OK && strlen(text) > 0);

  CHECK_FAILS(kiln_function_run(scale, stream, arguments, 2, results, 2), KILN_ERROR_ARGUMENT,
              "takes 3 arguments");
  CHECK_FAILS(kiln_function_run(scale, NULL, arguments, 3, results, 2), KILN_ERROR_ARGUMENT,
              "stream is NULL");
  CHECK_FAILS(kiln_function_run(scale, stream, arguments, 3, NULL, 2), KILN_ERROR_ARGUMENT,
              "results is NULL");
  arguments[2].integer = 300;
  CHECK_FAILS(kiln_function_run(scale, stream, arguments, 3, results, 2), KILN_ERROR_DTYPE,
              "'plus'");
  arguments[2].kind = 9;
  CHECK_FAILS(kiln_function_run(scale, stream, arguments, 3, results, 2), KILN_ERROR_ARGUMENT,
              "9 is not a kind");

  kiln_tensor_destroy(results[0]);
  kiln_tensor_destroy(results[1]);
  kiln_tensor_destroy(x);
  kiln_function_destroy(scale);
}

static void test_new_results(kiln_stream* stream) {
  float rows[12] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12};
  kiln_tensor* few = borrow(rows, KILN_F32, 2, (int64_t[]){1, 3}, NULL);
  kiln_tensor* more = borrow(rows, KILN_F32, 2, (int64_t[]){4, 3}, NULL);
  kiln_argument arguments[3] = {{.tensor = few},
                                {.kind = KILN_ARGUMENT_REAL, .real = 2},
                                {.kind = KILN_ARGUMENT_UNSIGNED, .integer = 1}};
  kiln_function* scale = NULL;
  CHECK(kiln_function_parse(kProgram, "scale", NULL, &scale) == KILN_OK);
  const kiln_size_range range = {"N", 1, 4};
  CHECK(kiln_function_precompile(scale, arguments, 3, &range, 1) == KILN_OK);
  const int64_t variants = statistics().variants;

  arguments[0].tensor = more;
  kiln_tensor* results[2] = {few, few};
  CHECK_FAILS(kiln_function_call(scale, stream, arguments, 3, results, 1), KILN_ERROR_ARGUMENT,
              "is 2, not 1");
  CHECK(results[0] == NULL);
  CHECK(kiln_function_call(scale, stream, arguments, 3, results, 2) == KILN_OK);
  CHECK(statistics().variants == variants);
  float scaled[12] = {0};
  CHECK(kiln_tensor_to_bytes(results[0], stream, scaled, sizeof scaled) == KILN_OK);
  for (int i = 0; i < 12; ++i) {
    CHECK(scaled[i] == 2 * rows[i] + 1);
  }
  kiln_tensor_destroy(results[0]);
  kiln_tensor_destroy(results[1]);

  arguments[2].integer = -1;
  CHECK_FAILS(kiln_function_call(scale, stream, arguments, 3, results, 2), KILN_ERROR_DTYPE,
              "18446744073709551615");
  kiln_tensor_destroy(few);
  kiln_tensor_destroy(more);
  kiln_function_destroy(scale);
}

static void test_checked(kiln_stream* stream) {
  int32_t most = INT32_MAX;
  kiln_tensor* x = borrow(&most, KILN_I32, 1, (int64_t[]){1}, NULL);
  const kiln_argument argument = {.tensor = x};
  kiln_function* next = NULL;
  CHECK(kiln_function_parse("def f(x: i32[1]): return x + 1", NULL,
                            OPTIONS(kiln_function_options, .flags = KILN_CHECKED),
                            &next) == KILN_OK);
  CHECK(kiln_function_run(next, stream, &argument, 1, &x, 1) == KILN_OK);
  CHECK_FAILS(kiln_stream_synchronize(stream), KILN_ERROR_FAULT, "overflow");
  kiln_tensor_destroy(x);
  kiln_function_destroy(next);
}

static void test_fault(kiln_stream* stream) {
  float values[2] = {1, 2};
  int32_t index = 5;
  float picked = -1;
  kiln_tensor* tensors[3] = {borrow(values, KILN_F32, 1, (int64_t[]){2}, NULL),
                             borrow(&index, KILN_I32, 1, (int64_t[]){1}, NULL),
                             borrow(&picked, KILN_F32, 1, (int64_t[]){1}, NULL)};
  const kiln_argument arguments[2] = {{.tensor = tensors[0]}, {.tensor = tensors[1]}};
  kiln_function* pick = NULL;
  CHECK(kiln_function_parse(kProgram, NULL, OPTIONS(kiln_function_options, .flags = KILN_NO_FUSION),
                            &pick) == KILN_OK);
  CHECK(kiln_function_run(pick, stream, arguments, 2, &tensors[2], 1) == KILN_OK);
  CHECK_FAILS(kiln_stream_synchronize(stream), KILN_ERROR_FAULT, "5");
  CHECK(picked == 0);
  for (int i = 0; i < 3; ++i) {
    kiln_tensor_destroy(tensors[i]);
  }
  kiln_function_destroy(pick);
}

static void count_line(const char* line, void* lines) {
  *(int*)lines += strlen(line) > 0;
}

/* The emulator's memory is the host's. */
static void test_tuning(void) {
  float values[16] = {0};
  kiln_tensor* x = NULL;
  kiln_function* square = NULL;
  CHECK(kiln_tensor_borrow("emu:sm_80", values, KILN_F32, 2, (int64_t[]){4, 4}, NULL, &x) ==
        KILN_OK);
  CHECK(kiln_function_parse("def f(x: f32[4, 4]): return x @ x", NULL, NULL, &square) == KILN_OK);
  const kiln_argument argument = {.tensor = x};
  int lines = 0;
  CHECK(kiln_function_tune(square, &argument, 1,
                           OPTIONS(kiln_tune_options, .candidates = 1, .progress = count_line,
                                   .context = &lines)) == KILN_OK &&
        lines > 0);
  const char* text = "";
  CHECK(kiln_function_explain(square, &argument, 1, &text) == KILN_OK);
  CHECK(strstr(text, "tuned: as stored") != NULL);
  CHECK_FAILS(
      kiln_function_tune(square, &argument, 1, OPTIONS(kiln_tune_options, .candidates = -1)),
      KILN_ERROR_ARGUMENT, "at least 1 candidate");
  kiln_tensor_destroy(x);
  kiln_function_destroy(square);
}

static void* fail_elsewhere(void* unused) {
  CHECK(strcmp(kiln_last_error(), "") == 0);
  CHECK_FAILS(kiln_stream_synchronize(NULL), KILN_ERROR_ARGUMENT, "NULL");
  return unused;
}

static void test_errors(void) {
  float value = 0;
  kiln_function* function = (void*)&value;
  kiln_tensor* tensor = NULL;
  kiln_stream* stream = NULL;
  CHECK_FAILS(kiln_function_parse("def f(:", NULL, NULL, &function), KILN_ERROR_SYNTAX, ":1:");
  CHECK(function == NULL);
  CHECK_FAILS(
      kiln_function_parse(kProgram, NULL, OPTIONS(kiln_function_options, .flags = 64), &function),
      KILN_ERROR_ARGUMENT, "flags");
  CHECK_FAILS(kiln_function_parse(kProgram, NULL, NULL, NULL), KILN_ERROR_ARGUMENT, "NULL");
  CHECK(kiln_stream_create("abacus", &stream) != KILN_OK && strstr(kiln_last_error(), "abacus"));
  CHECK_FAILS(kiln_tensor_borrow("cpu", &value, 256 + KILN_F32, 0, NULL, NULL, &tensor),
              KILN_ERROR_DTYPE, "267");
  CHECK_FAILS(kiln_tensor_borrow("cpu", &value, KILN_F32, 1, NULL, NULL, &tensor),
              KILN_ERROR_ARGUMENT, "shape is NULL");
  CHECK_FAILS(kiln_function_load("missing.kiln", NULL, NULL, &function), KILN_ERROR_IO,
              "missing.kiln");

  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, fail_elsewhere, NULL) == 0 &&
        pthread_join(thread, NULL) == 0);
  CHECK(strstr(kiln_last_error(), "missing.kiln") != NULL);
  kiln_function_destroy(NULL);
}

void test_functions(void) {
  kiln_stream* stream = NULL;
  CHECK(kiln_stream_create("cpu", &stream) == KILN_OK);
  test_running(stream);
  test_new_results(stream);
  test_checked(stream);
  test_fault(stream);
  test_tuning();
  test_errors();
  kiln_stream_destroy(stream);
}
