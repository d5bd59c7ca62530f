#include "jit/c_api/boundary.hpp"

#include <new>

#include "base/dtype.hpp"
#include "base/limits.hpp"

namespace kiln::c_api {
namespace {

constexpr kiln_status status_of(ErrorKind kind) {
  return static_cast<kiln_status>(kind) + 1;
}

static_assert(status_of(ErrorKind::argument) == KILN_ERROR_ARGUMENT &&
              status_of(ErrorKind::internal) == KILN_ERROR_INTERNAL);
static_assert(KILN_F16 == static_cast<int>(f16) && KILN_I4 + 1 == kDTypeCount);
static_assert(KILN_MAX_RANK == kMaxRank);

thread_local std::string last_message;
thread_local const char* last_error = "";

kiln_status report(ErrorKind kind, const char* message) noexcept {
  try {
    last_error = last_message.assign(message).c_str();
  } catch (const std::bad_alloc&) {
    last_error = "the host has no memory left for the error's message";
  }
  return status_of(kind);
}

}  // namespace

kiln_status report_current_exception() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return report(error.kind(), error.what());
  } catch (const std::bad_alloc&) {
    return report(ErrorKind::out_of_memory, "the host is out of memory");
  } catch (const std::exception& error) {
    return report(ErrorKind::internal, error.what());
  } catch (...) {
    return report(ErrorKind::internal, "an unknown exception was thrown");
  }
}

Device device_called(const char* name) {
  return name == nullptr ? Device::best() : Device(name);
}

kiln_type c_type_of(DType dtype, const Shape& shape) {
  ensure(shape.size() <= KILN_MAX_RANK, "a tensor has too many axes");
  kiln_type type = {.dtype = static_cast<kiln_dtype>(dtype),
                    .rank = static_cast<std::int32_t>(shape.size())};
  std::ranges::copy(shape, type.shape);
  return type;
}

void check_flags(std::uint64_t flags, std::uint64_t known) {
  if ((flags & ~known) != 0) {
    fail(ErrorKind::argument, "the flags {:#x} include one that this call does not know", flags);
  }
}

Checks checks_from(std::uint64_t flags) {
  return (flags & KILN_CHECKED) != 0 ? Checks::all()
                                     : Checks{.bounds = (flags & KILN_CHECKED_BOUNDS) != 0};
}

void check_options_size(const void* given, std::size_t size, std::size_t known) {
  if (size < 2 * sizeof size || size % sizeof size != 0) {
    fail(ErrorKind::argument, "the options' size is {}; set it to the sizeof their struct", size);
  }
  const auto is_set = [](std::byte byte) { return byte != std::byte{0}; };
  if (std::ranges::any_of(bytes_at(given, size).subspan(std::min(size, known)), is_set)) {
    fail(ErrorKind::argument, "the options set a field that this release does not know");
  }
}

}  // namespace kiln::c_api

const char* kiln_last_error() {
  return kiln::c_api::last_error;
}
