#include "kiln/dlpack.hpp"

#include <dlpack/dlpack.h>

#include <array>
#include <cstring>

#include "base/dtype.hpp"
#include "kiln/memory.hpp"
#include "tests/runtime/helpers.hpp"

#ifndef DLPACK_MAJOR_VERSION
// As the standard has had it since 1.0.
struct DLManagedTensorVersioned {
  struct {
    std::uint32_t major;
    std::uint32_t minor;
  } version;
  void* manager_ctx;
  void (*deleter)(DLManagedTensorVersioned*);
  std::uint64_t flags;
  DLTensor dl_tensor;
};
#endif

namespace kiln::test {
namespace {

/// Another library's array of 2 by 3 floats.
struct ForeignArray {
  ForeignArray() {
    managed.version = {1, 3};
    managed.manager_ctx = this;
    managed.deleter = [](DLManagedTensorVersioned* self) {
      ++static_cast<ForeignArray*>(self->manager_ctx)->deletions;
    };
    managed.dl_tensor = {.data = values.data(),
                         .device = {kDLCPU, 0},
                         .ndim = 2,
                         .dtype = {kDLFloat, 32, 1},
                         .shape = shape.data(),
                         .byte_offset = sizeof(float)};
  }

  std::array<float, 7> values = {9, 0, 1, 2, 3, 4, 5};
  std::array<std::int64_t, 2> shape = {2, 3};
  DLManagedTensorVersioned managed = {};
  int deletions = 0;
};

TEST_SUITE_BEGIN("memory");

TEST_CASE("every dtype goes out with DLPack's code for it, and comes back") {
  const std::array<std::pair<int, int>, kDTypeCount> codes = {{{6, 8},
                                                               {kDLInt, 8},
                                                               {kDLInt, 16},
                                                               {kDLInt, 32},
                                                               {kDLInt, 64},
                                                               {kDLUInt, 8},
                                                               {kDLUInt, 16},
                                                               {kDLUInt, 32},
                                                               {kDLUInt, 64},
                                                               {kDLFloat, 16},
                                                               {kDLBfloat, 16},
                                                               {kDLFloat, 32},
                                                               {kDLFloat, 64},
                                                               {10, 8},
                                                               {12, 8},
                                                               {kDLInt, 4}}};
  for (int number = 0; number < kDTypeCount; ++number) {
    const Tensor tensor = Tensor::empty({}, static_cast<DType>(number), Device("cpu"));
    DLManagedTensor* managed = to_legacy_dlpack(tensor);
    const DLDataType type = managed->dl_tensor.dtype;
    CHECK(std::pair<int, int>(type.code, type.bits) == codes[number]);
    CHECK(type.lanes == 1);
    CHECK(from_dlpack(managed).dtype() == tensor.dtype());
  }
}

TEST_CASE("an exported view names its place, and holds its memory until it is deleted") {
  for (const Device& device : devices()) {
    for (const MemoryKind kind : {MemoryKind::device, MemoryKind::pinned, MemoryKind::unified}) {
      const std::size_t live = live_allocations(device).size();
      const Tensor original = random_tensor({4, 6}, Device("emu:sm_80"));
      DLManagedTensorVersioned* managed =
          to_dlpack(original.to(device, kind).as_strided({3, 2}, {-1, 12}, 5));
      const DLTensor& view = managed->dl_tensor;
      const std::array cuda = {kDLCUDA, kDLCUDAHost, kDLCUDAManaged};
      const std::array rocm = {kDLROCM, kDLROCMHost, kDLROCMHost};
      const auto& types = device.name().starts_with("cuda") ? cuda : rocm;
      CHECK(view.device.device_type ==
            (device.name() == "cpu" ? kDLCPU : types[static_cast<std::size_t>(kind)]));
      CHECK(managed->version.major == 1);
      CHECK(managed->flags == 0);
      CHECK(Shape(view.shape, view.shape + view.ndim) == Shape{3, 2});
      CHECK(Shape(view.strides, view.strides + view.ndim) == Shape{-1, 12});
      CHECK(live_allocations(device).size() == live + 1);
      {
        const Tensor back = from_dlpack(managed);
        CHECK(back.device() == device);
        CHECK(back.data() == view.data);
        CHECK(back.to_bytes() == original.as_strided({3, 2}, {-1, 12}, 5).to_bytes());
      }
      CHECK(live_allocations(device).size() == live);
    }
  }
}

TEST_CASE("an imported tensor is used in place, and deleted once after its last view") {
  ForeignArray array;
  std::optional<Tensor> column = from_dlpack(&array.managed).as_strided({2}, {3}, 1);
  array.values[5] = 7;
  CHECK(to_string(*column) == "[1. 7.]");
  CHECK(array.deletions == 0);
  column.reset();
  CHECK(array.deletions == 1);

  array.managed.deleter = nullptr;
  array.managed.dl_tensor.data = nullptr;
  array.shape[0] = 0;
  CHECK(from_dlpack(&array.managed).shape() == Shape{0, 3});
}

TEST_CASE("a read-only tensor stays so") {
  ForeignArray array;
  array.managed.flags = 1;
  const Tensor row = from_dlpack(&array.managed).as_strided({3}, {1});
  const Tensor copied = row.to(row.device());
  CHECK(from_dlpack(to_dlpack(row)).is_read_only());
  CHECK_FALSE(copied.is_read_only());
  check_fails(ErrorKind::argument, "read-only", [&] { to_legacy_dlpack(row); });
  check_fails(ErrorKind::argument, "read-only",
              [&] { row.copy_from(Stream(row.device()), copied); });
}

TEST_CASE("a DLPack tensor that Kiln can't use is refused, and stays the caller's") {
  const auto check_refused = [](ErrorKind kind, const char* words, const auto& spoil) {
    ForeignArray array;
    spoil(array.managed, array.managed.dl_tensor);
    check_fails(kind, words, [&] { from_dlpack(&array.managed); });
    CHECK(array.deletions == 0);
  };
  check_refused(ErrorKind::argument, "of 2.3", [](auto& m, auto&) { m.version.major = 2; });
  check_refused(ErrorKind::dtype, "code 5", [](auto&, auto& t) { t.dtype.code = kDLComplex; });
  check_refused(ErrorKind::dtype, "4 lanes", [](auto&, auto& t) { t.dtype.lanes = 4; });
  check_refused(ErrorKind::dtype, "one a byte", [](auto& m, auto& t) {
    t.dtype = {kDLInt, 4, 1};
    m.flags = 4;
  });
  check_refused(ErrorKind::unavailable, "type 8", [](auto&, auto& t) { t.device = {kDLMetal, 0}; });
  check_refused(ErrorKind::unavailable, "cuda:99",
                [](auto&, auto& t) { t.device = {kDLCUDA, 99}; });
  check_refused(ErrorKind::shape, "has -1", [](auto&, auto& t) { t.ndim = -1; });
  check_refused(ErrorKind::shape, "negative", [](auto&, auto& t) { t.shape[1] = -3; });
  check_refused(ErrorKind::argument, "no shape", [](auto&, auto& t) { t.shape = nullptr; });
  check_refused(ErrorKind::argument, "null pointer", [](auto&, auto& t) { t.data = nullptr; });
  check_refused(ErrorKind::argument, "multiple of 4", [](auto&, auto& t) { t.byte_offset = 1; });
  check_fails(ErrorKind::argument, "null",
              [] { from_dlpack(static_cast<DLManagedTensor*>(nullptr)); });
}

TEST_CASE("a borrowed pointer's owner lasts as long as its views") {
  auto values = std::make_shared<std::array<int, 2>>(std::array{4, 5});
  const std::weak_ptr watch = values;
  std::optional<Tensor> last =
      Tensor::borrow(values->data(), {2}, {1}, i32, Device("cpu"), values).as_strided({}, {}, 1);
  values.reset();
  CHECK(to_string(*last) == "5");
  last.reset();
  CHECK(watch.expired());
}

TEST_SUITE_END();

}  // namespace
}  // namespace kiln::test
