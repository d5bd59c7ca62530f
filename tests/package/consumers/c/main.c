/* An application in C99: a residual add and RMS norm, held against plain loops. */
#include <kiln/kiln.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROWS = 5, WIDTH = 96, SIZE = ROWS * WIDTH };

static const char* const kProgram =
    "def add_rms_norm(x: f32[N, 96], res: f32[N, 96], w: f32[96]):\n"
    "    return rms_norm(x + res, w, eps=1e-6)\n";

static void check(kiln_status status) {
  if (status != KILN_OK) {
    fprintf(stderr, "%s\n", kiln_last_error());
    exit(1);
  }
}

static kiln_tensor* borrow(float* values, size_t rank) {
  const int64_t shape[2] = {ROWS, WIDTH};
  kiln_tensor* tensor = NULL;
  check(kiln_tensor_borrow("cpu", values, KILN_F32, rank, shape + 2 - rank, NULL, &tensor));
  return tensor;
}

int main(void) {
  static float x[SIZE], res[SIZE], w[WIDTH], y[SIZE];
  for (int i = 0; i < SIZE; ++i) {
    x[i] = sinf((float)i);
    res[i] = cosf((float)(3 * i));
    w[i % WIDTH] = 1 + (float)(i % WIDTH) / WIDTH;
    y[i] = NAN;
  }

  kiln_function* function = NULL;
  kiln_stream* stream = NULL;
  kiln_tensor* tensors[4] = {borrow(x, 2), borrow(res, 2), borrow(w, 1), borrow(y, 2)};
  const kiln_argument arguments[3] = {
      {.tensor = tensors[0]}, {.tensor = tensors[1]}, {.tensor = tensors[2]}};
  check(kiln_function_parse(kProgram, NULL, NULL, &function));
  check(kiln_stream_create("cpu", &stream));
  check(kiln_function_run(function, stream, arguments, 3, &tensors[3], 1));
  check(kiln_stream_synchronize(stream));

  int right = 0;
  for (int first = 0; first < SIZE; first += WIDTH) {
    double squares = 0;
    for (int i = first; i < first + WIDTH; ++i) {
      squares += pow(x[i] + res[i], 2);
    }
    for (int i = first; i < first + WIDTH; ++i) {
      right += fabs(y[i] - (x[i] + res[i]) / sqrt(squares / WIDTH + 1e-6) * w[i - first]) < 1e-5;
    }
  }
  printf("%d of %d are right\n", right, SIZE);

  for (int i = 0; i < 4; ++i) {
    kiln_tensor_destroy(tensors[i]);
  }
  kiln_stream_destroy(stream);
  kiln_function_destroy(function);
  return right != SIZE;
}
