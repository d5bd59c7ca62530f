// What the C API's functions share: its handles, and the checks on the way in and out.
#pragma once

#include <algorithm>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "base/error.hpp"
#include "kiln/jit.hpp"
#include "kiln/kernel.hpp"
#include "kiln/kiln.h"

// NOLINTBEGIN(readability-identifier-naming): the C API's names.
struct kiln_stream {
  kiln::Stream value;
};

struct kiln_tensor {
  kiln::Tensor value;
};

struct kiln_function {
  kiln::Function value;
};

struct kiln_kernel {
  kiln::Kernel value;
};
// NOLINTEND(readability-identifier-naming)

namespace kiln::c_api {

/// Makes the exception that is being handled this thread's last error.
kiln_status report_current_exception() noexcept;

template <class Action>
kiln_status guarded(const Action& action) noexcept {
  try {
    action();
    return KILN_OK;
  } catch (...) {
    return report_current_exception();
  }
}

template <class T>
T* required(T* pointer, const char* what) {
  if (pointer == nullptr) {
    fail(ErrorKind::argument, "{} is NULL", what);
  }
  return pointer;
}

template <class T>
std::span<T> array_of(T* elements, std::size_t count, const char* what) {
  return {count == 0 ? elements : required(elements, what), count};
}

template <class Handle, class Make>
kiln_status create(Handle** handle, const Make& make) noexcept {
  return guarded([&] {
    *required(handle, "the place for the new handle") = nullptr;
    // The handle is allocated first, so nothing can fail once `make` has taken something over.
    *handle = new Handle{make()};  // NOLINT(bugprone-unhandled-exception-at-new): guarded.
  });
}

/// Gives the caller as much of `value` as its release's struct has, and zeros for any more.
template <class Struct>
void fill_sized(Struct* place, std::size_t size, const Struct& value, const char* what) {
  std::memset(required(place, what), 0, size);
  std::memcpy(place, &value, std::min(size, sizeof value));
}

/// Throws unless the options at `given`, of `size` bytes, are zero past this release's `known`.
void check_options_size(const void* given, std::size_t size, std::size_t known);

/// The caller's options, with zeros for the fields that its release lacks.
template <class Struct>
Struct read_sized(const Struct* given) {
  Struct options = {};
  if (given != nullptr) {
    check_options_size(given, given->size, sizeof options);
    std::memcpy(&options, given, std::min(given->size, sizeof options));
  }
  return options;
}

/// Sets `count`, and writes as many names as there is room for.
template <class Items, class NameOf>
void list_names(const Items& items, const NameOf& name_of, const char** names, std::size_t capacity,
                std::size_t* count) {
  const std::span<const char*> room = array_of(names, capacity, "names");
  *required(count, "count") = items.size();
  for (std::size_t i = 0; i < std::min(items.size(), room.size()); ++i) {
    room[i] = name_of(items[i]).c_str();
  }
}

inline std::span<const std::byte> bytes_at(const void* bytes, std::size_t size) {
  return array_of(static_cast<const std::byte*>(bytes), size, "bytes");
}

inline std::span<std::byte> bytes_at(void* bytes, std::size_t size) {
  return array_of(static_cast<std::byte*>(bytes), size, "bytes");
}

inline std::string_view or_empty(const char* text) {
  return text == nullptr ? "" : text;
}

Device device_called(const char* name);

kiln_type c_type_of(DType dtype, const Shape& shape);

/// Throws if `flags` has one that is not in `known`.
void check_flags(std::uint64_t flags, std::uint64_t known);

Checks checks_from(std::uint64_t flags);

/// The Argument or KernelArgument of one of the kinds that both take.
template <class Passed>
Passed common_argument(const kiln_argument& argument) {
  switch (argument.kind) {
    case KILN_ARGUMENT_TENSOR:
      return required(argument.tensor, "an argument's tensor")->value;
    case KILN_ARGUMENT_REAL:
      return argument.real;
    case KILN_ARGUMENT_INTEGER:
      return argument.integer;
    case KILN_ARGUMENT_UNSIGNED:
      return static_cast<std::uint64_t>(argument.integer);
    default:
      fail(ErrorKind::argument, "{} is not a kind of argument that this call takes", argument.kind);
  }
}

}  // namespace kiln::c_api
