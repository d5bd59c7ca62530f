#include "python/extension/arrays.hpp"

#include <algorithm>
#include <string>
#include <unordered_map>
#include <vector>

#include "kiln/dlpack.hpp"
#include "runtime/dlpack_abi.hpp"

namespace kiln::python {

namespace dlpack = runtime::dlpack;

/// DLPackExchangeAPI, of DLPack 1.3. It reaches an array in tens of nanoseconds, where PyTorch's
/// `__dlpack__` takes microseconds. A function that fails returns -1 and sets Python's error.
struct ExchangeTable {
  std::uint32_t major_version;
  std::uint32_t minor_version;
  const void* older_table;
  const void* allocate;
  const void* to_managed;
  const void* from_managed;
  int (*to_view)(void* array, dlpack::View* view);  ///< May be null.
  int (*current_stream)(dlpack::DeviceType type, std::int32_t ordinal, void** stream);
};

namespace {

template <class Managed>
struct CapsuleNames;

template <>
struct CapsuleNames<DLManagedTensorVersioned> {
  using Layout = dlpack::Versioned;
  static constexpr const char* kFresh = "dltensor_versioned";
  static constexpr const char* kUsed = "used_dltensor_versioned";
};

template <>
struct CapsuleNames<DLManagedTensor> {
  using Layout = dlpack::Legacy;
  static constexpr const char* kFresh = "dltensor";
  static constexpr const char* kUsed = "used_dltensor";
};

bool is_known_version(const dlpack::Legacy& /*unused*/) {
  return true;
}

bool is_known_version(const dlpack::Versioned& managed) {
  return managed.major_version == dlpack::kMajorVersion;
}

// CuPy divides its strides in bytes by an unsigned size, so a negative one arrives as a number too
// large to be true. Multiplying back wraps it round again.
void restore_negative_strides(dlpack::View& view) {
  const std::int64_t bytes = view.element.bits / 8;
  for (int axis = 0; view.strides != nullptr && bytes > 1 && axis < view.rank; ++axis) {
    std::int64_t in_bytes = 0;
    if (__builtin_mul_overflow(view.strides[axis], bytes, &in_bytes) && in_bytes < 0) {
      view.strides[axis] = in_bytes / bytes;
    }
  }
}

template <class Managed>
Tensor consume(nb::handle capsule, nb::handle type_code) {
  using Names = CapsuleNames<Managed>;
  void* managed = PyCapsule_GetPointer(capsule.ptr(), Names::kFresh);
  if (managed == nullptr) {
    throw nb::python_error();
  }
  auto& layout = *static_cast<typename Names::Layout*>(managed);
  if (is_known_version(layout)) {
    restore_negative_strides(layout.view);
    if (!type_code.is_none()) {
      layout.view.element.code = static_cast<dlpack::TypeCode>(nb::cast<std::uint8_t>(type_code));
    }
  }
  Tensor tensor = from_dlpack(static_cast<Managed*>(managed));
  PyCapsule_SetName(capsule.ptr(), Names::kUsed);
  return tensor;
}

template <class Managed>
nb::object capsule_of(Managed* managed) {
  using Names = CapsuleNames<Managed>;
  const auto release_unless_used = [](PyObject* capsule) {
    if (PyCapsule_IsValid(capsule, Names::kFresh) != 0) {
      auto* unused =
          static_cast<typename Names::Layout*>(PyCapsule_GetPointer(capsule, Names::kFresh));
      unused->deleter(unused);
    }
  };
  PyObject* capsule = PyCapsule_New(managed, Names::kFresh, release_unless_used);
  if (capsule == nullptr) {
    auto* unused = reinterpret_cast<typename Names::Layout*>(managed);
    unused->deleter(unused);
    throw nb::python_error();
  }
  return nb::steal(capsule);
}

const ExchangeTable* exchange_table_of(nb::handle type) {
  constexpr const char* kName = "dlpack_exchange_api";
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), kName) == 0) {
    return nullptr;
  }
  const auto* table = static_cast<const ExchangeTable*>(PyCapsule_GetPointer(capsule.ptr(), kName));
  const bool usable = table->major_version == dlpack::kMajorVersion && table->to_view != nullptr;
  return usable ? table : nullptr;
}

/// What `from_dlpack` made of one element type and place, which is slow to ask each time.
struct Decoded {
  dlpack::ElementType element;
  dlpack::Place place;
  DType dtype;
  Device device;
};

Tensor borrow_view(const dlpack::View& view) {
  static std::vector<Decoded> known;
  const auto found = std::ranges::find_if(known, [&](const Decoded& decoded) {
    return decoded.element.code == view.element.code && decoded.element.bits == view.element.bits &&
           decoded.element.lanes == view.element.lanes && decoded.place.type == view.place.type &&
           decoded.place.ordinal == view.place.ordinal;
  });
  if (found != known.end() && view.strides != nullptr && view.byte_offset == 0) {
    // The GIL guards these too, and keeping them saves two allocations an array.
    static Shape shape;
    static Shape strides;
    shape.assign(view.shape, view.shape + view.rank);
    strides.assign(view.strides, view.strides + view.rank);
    return Tensor::borrow(view.data, shape, strides, found->dtype, found->device);
  }
  dlpack::Legacy lent = {.view = view};
  const Tensor decoded = from_dlpack(reinterpret_cast<DLManagedTensor*>(&lent));
  if (found == known.end()) {
    known.push_back({view.element, view.place, decoded.dtype(), decoded.device()});
  }
  // `decoded` points to `lent`, so it must not leave.
  return Tensor::borrow(decoded.data(), decoded.shape(), decoded.strides(), decoded.dtype(),
                        decoded.device());
}

}  // namespace

Library::Library(nb::handle type, nb::object adapter)
    : type_(nb::borrow(type)), adapter_(std::move(adapter)), is_kiln_(type.is(nb::type<Tensor>())) {
  if (!adapter_.is_none()) {
    export_ = adapter_.attr("export");
    is_negated_ = adapter_.attr("is_negated");
    exchange_ = exchange_table_of(type);
  }
}

const Library* Library::of(nb::handle object) {
  // Never destroyed, since Python will have gone by then.
  static auto& by_type = *new std::unordered_map<PyObject*, Library>();
  const nb::handle type = object.type();
  auto found = by_type.find(type.ptr());
  if (found == by_type.end()) {
    Library library(type, nb::module_::import_("kiln._libraries").attr("library_for")(type));
    found = by_type.emplace(type.ptr(), std::move(library)).first;
  }
  return found->second.adapter_.is_none() ? nullptr : &found->second;
}

const Library& Library::required(nb::handle object) {
  const Library* library = of(object);
  if (library == nullptr) {
    const std::string type = Py_TYPE(object.ptr())->tp_name;
    throw nb::type_error(("expected an array that has __dlpack__, not " + type).c_str());
  }
  return *library;
}

Tensor Library::borrow(nb::handle array) const {
  if (exchange_ == nullptr) {
    return share(array);
  }
  refuse_if_negated(array);
  dlpack::View view = {};
  if (exchange_->to_view(array.ptr(), &view) != 0) {
    throw nb::python_error();
  }
  return borrow_view(view);
}

Tensor Library::share(nb::handle array) const {
  if (is_kiln_) {
    return nb::cast<Tensor>(array);
  }
  refuse_if_negated(array);
  const nb::object exported = export_(array);
  const nb::object capsule = exported[0];
  const nb::object type_code = exported[1];
  return PyCapsule_IsValid(capsule.ptr(), CapsuleNames<DLManagedTensor>::kFresh) != 0
             ? consume<DLManagedTensor>(capsule, type_code)
             : consume<DLManagedTensorVersioned>(capsule, type_code);
}

// PyTorch may only note that a view is negated, and DLPack would lose the sign.
void Library::refuse_if_negated(nb::handle array) const {
  if (!is_negated_.is_none() && is_negated_(array).ptr() == Py_True) {
    throw nb::buffer_error("a tensor's negative bit is set; pass its resolve_neg()");
  }
}

std::optional<void*> Library::current_stream(int ordinal) const {
  void* stream = nullptr;
  if (exchange_ != nullptr) {
    if (exchange_->current_stream(dlpack::DeviceType::cuda, ordinal, &stream) != 0) {
      throw nb::python_error();
    }
  } else if (!is_kiln_) {
    const nb::object handle = adapter_.attr("current_stream")(ordinal);
    if (handle.is_none()) {
      return std::nullopt;
    }
    stream = reinterpret_cast<void*>(nb::cast<std::uintptr_t>(handle));
  }
  return stream;
}

nb::object to_capsule(const Tensor& tensor, bool versioned) {
  return versioned ? capsule_of(to_dlpack(tensor)) : capsule_of(to_legacy_dlpack(tensor));
}

nb::tuple dlpack_device(const Tensor& tensor) {
  auto* managed = reinterpret_cast<dlpack::Versioned*>(to_dlpack(tensor));
  const dlpack::Place place = managed->view.place;
  managed->deleter(managed);
  return nb::make_tuple(static_cast<int>(place.type), place.ordinal);
}

}  // namespace kiln::python
