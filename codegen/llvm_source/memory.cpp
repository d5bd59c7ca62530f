#include "codegen/llvm_source/memory.hpp"

#include <algorithm>

#include "base/dtype.hpp"
#include "codegen/llvm_source/term.hpp"

namespace kiln::codegen::llvm_source {
namespace {

/// The parts of an access, as LLVM spells them.
struct Place {
  Function& function;
  Type stored;  ///< A bool takes a byte in memory.
  bool scattered;
  int alignment;
  std::string pointer_type;
  std::string pointer;

  explicit Place(const Access& access)
      : function(*access.offset.function),
        stored{access.type.dtype == boolean ? u8 : access.type.dtype, access.type.lanes},
        scattered(access.offset.type.lanes > 1),
        alignment(std::max(scattered ? 0 : access.alignment, dtype_bytes(stored.dtype))),
        pointer_type(scattered ? fmt::format("<{} x ptr>", stored.lanes) : "ptr"),
        pointer(function.define("getelementptr {}, ptr {}, {}", type_name({stored.dtype}),
                                access.base, access.offset.typed())) {}

  std::string masked_intrinsic(std::string_view consecutive, std::string_view apart) const {
    return fmt::format("@llvm.masked.{}.{}.{}", scattered ? apart : consecutive,
                       type_suffix(stored), scattered ? fmt::format("v{}p0", stored.lanes) : "p0");
  }
};

/// A scalar mask becomes a branch, and a vector one an operand.
bool has_scalar_mask(const Access& access) {
  return access.mask != nullptr && access.mask->type.lanes == 1;
}

Access unmasked(Access access) {
  access.mask = nullptr;
  return access;
}

Term lane_mask(const Access& access) {
  return access.mask != nullptr ? *access.mask
                                : access.offset.function->constant({boolean, 1}, access.type.lanes);
}

Term load_stored(const Access& access) {
  const Place place(access);
  const std::string type = type_name(place.stored);
  if (!place.scattered && access.mask == nullptr) {
    return place.function.term(place.stored, "load {}, ptr {}, align {}", type, place.pointer,
                               place.alignment);
  }
  const Term mask = lane_mask(access);
  const std::string callee = place.masked_intrinsic("load", "gather");
  place.function.declare(fmt::format("declare {} {}({}, i32, {}, {})", type, callee,
                                     place.pointer_type, type_name(mask.type), type));
  return place.function.term(place.stored, "call {} {}({} {}, i32 {}, {}, {} zeroinitializer)",
                             type, callee, place.pointer_type, place.pointer, place.alignment,
                             mask.typed(), type);
}

}  // namespace

Term write_load(const Access& access) {
  Function& function = *access.offset.function;
  if (has_scalar_mask(access)) {
    return function.when(*access.mask, function.constant({access.type.dtype, 0}, access.type.lanes),
                         [&] { return write_load(unmasked(access)); });
  }
  const Term stored = load_stored(access);
  return access.type.dtype == boolean ? convert(stored, boolean) : stored;
}

void write_store(const Access& access, const Term& value) {
  Function& function = *value.function;
  if (has_scalar_mask(access)) {
    function.when(*access.mask, [&] { write_store(unmasked(access), value); });
    return;
  }
  const Place place(access);
  const Term stored = value.type.dtype == boolean ? convert(value, u8) : value;
  if (!place.scattered && access.mask == nullptr) {
    function.run("store {}, ptr {}, align {}", stored.typed(), place.pointer, place.alignment);
    return;
  }
  const Term mask = lane_mask(access);
  const std::string callee = place.masked_intrinsic("store", "scatter");
  function.declare(fmt::format("declare void {}({}, {}, i32, {})", callee, type_name(stored.type),
                               place.pointer_type, type_name(mask.type)));
  function.run("call void {}({}, {} {}, i32 {}, {})", callee, stored.typed(), place.pointer_type,
               place.pointer, place.alignment, mask.typed());
}

void write_atomic_add(const Access& access, const Term& value) {
  Function& function = *value.function;
  if (access.mask != nullptr) {
    function.when(*access.mask, [&] { write_atomic_add(unmasked(access), value); });
    return;
  }
  function.define("atomicrmw {} ptr {}, {} monotonic", is_float(value.type.dtype) ? "fadd" : "add",
                  Place(access).pointer, value.typed());
}

}  // namespace kiln::codegen::llvm_source
