/* Tensors, memory, streams and events. */
#include "check.h"

static const int64_t kShape[2] = {2, 3};
static const int32_t kValues[6] = {1, 2, 3, 4, 5, 6};

static kiln_tensor_info info_of(const kiln_tensor* tensor) {
  kiln_tensor_info info = {.device = ""};
  CHECK(kiln_tensor_get_info(tensor, &info, sizeof info) == KILN_OK);
  return info;
}

static int holds(const kiln_tensor* tensor, kiln_stream* stream, const int32_t* expected) {
  int32_t found[6] = {0};
  return kiln_tensor_to_bytes(tensor, stream, found, sizeof found) == KILN_OK &&
         memcmp(found, expected, sizeof found) == 0;
}

static kiln_tensor* upload(const char* device) {
  kiln_tensor* tensor = NULL;
  CHECK(kiln_tensor_from_bytes(device, kValues, sizeof kValues, KILN_I32, 2, kShape, &tensor) ==
        KILN_OK);
  return tensor;
}

static void test_views(const char* device, kiln_stream* stream) {
  kiln_tensor* whole = upload(device);
  kiln_tensor* view = NULL;
  CHECK_FAILS(kiln_tensor_view(whole, 2, kShape, (int64_t[]){3, 1}, 1, &view), KILN_ERROR_SHAPE,
              "outside");
  CHECK(kiln_tensor_view(whole, 2, (int64_t[]){3, 2}, (int64_t[]){-1, 3}, 2, &view) == KILN_OK);
  const int32_t* first = info_of(whole).data;
  kiln_tensor_destroy(whole);

  const kiln_tensor_info info = info_of(view);
  CHECK(info.type.dtype == KILN_I32 && info.type.rank == 2 && info.type.shape[0] == 3);
  CHECK(info.strides[0] == -1 && info.data == first + 2 && info.bytes == sizeof kValues);
  CHECK(strcmp(info.device, device) == 0 && info.memory == KILN_MEMORY_DEVICE &&
        !info.is_read_only);
  CHECK(holds(view, stream, (int32_t[]){3, 6, 2, 5, 1, 4}));
  char small[4] = {0};
  CHECK_FAILS(kiln_tensor_to_bytes(view, stream, small, sizeof small), KILN_ERROR_ARGUMENT,
              "24 bytes");
  kiln_tensor_destroy(view);
}

static void test_copies(const char* device, kiln_stream* stream) {
  kiln_tensor* source = upload(device);
  kiln_tensor* middle = NULL;
  kiln_tensor* pinned = NULL;
  kiln_stream* other = NULL;
  kiln_event* start = NULL;
  kiln_event* end = NULL;
  CHECK_FAILS(kiln_tensor_create(device, 9, KILN_I32, 2, kShape, &middle), KILN_ERROR_ARGUMENT,
              "9");
  CHECK(kiln_tensor_create(device, KILN_MEMORY_DEVICE, KILN_I32, 2, kShape, &middle) == KILN_OK);
  CHECK(kiln_tensor_create(device, KILN_MEMORY_PINNED, KILN_I32, 2, kShape, &pinned) == KILN_OK);
  CHECK(kiln_stream_default(device, &other) == KILN_OK);
  void* handle = other;
  CHECK(kiln_stream_get_handle(other, &handle) == KILN_OK && handle == NULL);

  CHECK(kiln_tensor_copy_from(middle, stream, source) == KILN_OK);
  CHECK(kiln_stream_record(stream, &start) == KILN_OK);
  CHECK(kiln_stream_wait(other, start) == KILN_OK);
  CHECK(kiln_tensor_copy_from(pinned, other, middle) == KILN_OK);
  CHECK(kiln_stream_record(other, &end) == KILN_OK);
  CHECK(kiln_event_synchronize(end) == KILN_OK);
  CHECK(memcmp(info_of(pinned).data, kValues, sizeof kValues) == 0);
  int32_t done = 0;
  double seconds = -1;
  CHECK(kiln_event_is_done(start, &done) == KILN_OK && done == 1);
  CHECK(kiln_event_seconds_between(start, end, &seconds) == KILN_OK && seconds >= 0);

  kiln_event_destroy(start);
  kiln_event_destroy(end);
  kiln_stream_destroy(other);
  kiln_tensor_destroy(source);
  kiln_tensor_destroy(middle);
  kiln_tensor_destroy(pinned);
}

static void test_exchange(const char* device, kiln_stream* stream) {
  kiln_tensor* lent = upload(device);
  const void* data = info_of(lent).data;
  struct DLManagedTensorVersioned* managed = NULL;
  kiln_tensor* received = NULL;
  CHECK(kiln_tensor_to_dlpack(lent, &managed) == KILN_OK);
  kiln_tensor_destroy(lent);
  CHECK(kiln_tensor_from_dlpack(managed, &received) == KILN_OK);
  CHECK(info_of(received).data == data && holds(received, stream, kValues));

  kiln_tensor* shared = NULL;
  kiln_tensor* opened = NULL;
  const char* line = "";
  CHECK(kiln_tensor_share(received, &line) == KILN_ERROR_ARGUMENT);
  CHECK(kiln_tensor_open_shared("nonsense", &opened) != KILN_OK && opened == NULL);
  CHECK(kiln_tensor_create("cpu", KILN_MEMORY_SHARED, KILN_I32, 2, kShape, &shared) == KILN_OK);
  CHECK(kiln_tensor_share(shared, &line) == KILN_OK);
  CHECK(kiln_tensor_open_shared(line, &opened) == KILN_OK);
  CHECK(kiln_tensor_copy_from(shared, stream, received) == KILN_OK &&
        holds(opened, stream, kValues));
  kiln_tensor_destroy(opened);
  kiln_tensor_destroy(shared);
  kiln_tensor_destroy(received);
}

static void test_limit(const char* device) {
  const int64_t mebibyte = 1 << 20;
  kiln_memory_usage before = {0};
  kiln_memory_usage after = {0};
  kiln_tensor* tensor = NULL;
  CHECK(kiln_device_release_cached_memory(device) == KILN_OK);
  CHECK(kiln_device_get_memory_usage(device, &before, sizeof before) == KILN_OK);
  CHECK(before.limit == KILN_NO_LIMIT && before.total > 0);
  const uint64_t limit = before.used + 4 * mebibyte;
  CHECK(kiln_device_set_memory_limit(device, limit) == KILN_OK);
  CHECK(kiln_tensor_create(device, 0, KILN_F64, 1, &mebibyte, &tensor) == KILN_ERROR_OUT_OF_MEMORY);
  CHECK(kiln_tensor_create(device, 0, KILN_U8, 1, &mebibyte, &tensor) == KILN_OK);
  CHECK(kiln_device_get_memory_usage(device, &after, sizeof after) == KILN_OK);
  CHECK(after.used >= before.used + mebibyte && after.peak >= after.used && after.limit == limit);
  kiln_tensor_destroy(tensor);
  CHECK(kiln_device_set_memory_limit(device, KILN_NO_LIMIT) == KILN_OK);
}

void test_tensors(const char* device) {
  const char* names[64] = {""};
  size_t count = 0;
  CHECK(kiln_device_list(names, 64, &count) == KILN_OK);
  CHECK(count >= 1 && count <= 64 && strcmp(names[count - 1], "cpu") == 0);

  kiln_stream* stream = NULL;
  CHECK(kiln_stream_create(device, &stream) == KILN_OK);
  test_views(device, stream);
  test_copies(device, stream);
  test_exchange(device, stream);
  test_limit(device);
  kiln_stream_destroy(stream);
  CHECK(kiln_device_synchronize(device) == KILN_OK);
}
