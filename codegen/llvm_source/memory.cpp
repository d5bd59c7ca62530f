#include "codegen/llvm_source/memory.hpp"

#include <algorithm>
#include <array>
#include <vector>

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

/// Whether the mask is a vector that no instruction of the target takes. LLVM would give each lane
/// a branch of its own, and take long to compile them.
bool masks_by_hand(const Access& access) {
  if (access.mask == nullptr || access.type.lanes <= 2) {
    return false;
  }
  const Function& function = *access.offset.function;
  const bool is_wide = dtype_bytes(access.type.dtype) >= 4;
  if (access.offset.type.lanes > 1) {
    return !(is_wide && function.has("+avx512f"));
  }
  return !function.has(is_wide ? "+avx2" : "+avx512f");
}

Term lane_offsets(const Access& access) {
  if (access.offset.type.lanes > 1) {
    return access.offset;
  }
  std::vector<Term> ramp;
  for (int lane = 0; lane < access.type.lanes; ++lane) {
    ramp.push_back(Operand(lane).like(access.offset));
  }
  return splat(access.offset, access.type.lanes) + compose(ramp);
}

/// `scalars` starts with the lane's offset and mask.
Access one_lane(const Access& access, std::span<const Term> scalars) {
  return {access.base, {access.type.dtype}, scalars[0], &scalars[1]};
}

// Most masks have every lane on.
Term load_by_hand(Access access) {
  Function& function = *access.offset.function;
  access.type.dtype = access.type.dtype == boolean ? u8 : access.type.dtype;
  const Term has_gap = any_lane(*access.mask ^ -1);
  const Term zero = function.constant({access.type.dtype, 0}, access.type.lanes);
  const auto in_turn = [&] {
    const auto load = [&](std::span<const Term> scalars) {
      return write_load(one_lane(access, scalars));
    };
    return for_each_lane(std::array{lane_offsets(access), *access.mask}, load).value();
  };
  if (access.offset.type.lanes > 1) {
    return in_turn();
  }
  const Term whole =
      function.when(has_gap ^ -1, zero, [&] { return write_load(unmasked(access)); });
  return function.when(has_gap, whole, in_turn);
}

void store_by_hand(const Access& access, const Term& value) {
  const auto in_turn = [&] {
    for_each_lane(std::array{lane_offsets(access), *access.mask, value},
                  [&](std::span<const Term> scalars) {
                    write_store(one_lane(access, scalars), scalars[2]);
                    return std::nullopt;
                  });
  };
  if (access.offset.type.lanes > 1) {
    return in_turn();
  }
  const Term has_gap = any_lane(*access.mask ^ -1);
  value.function->when(has_gap ^ -1, [&] { write_store(unmasked(access), value); });
  value.function->when(has_gap, in_turn);
}

Term load_stored(const Access& access) {
  if (masks_by_hand(access)) {
    return load_by_hand(access);
  }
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
  if (masks_by_hand(access)) {
    return store_by_hand(access, value);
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

// The instruction takes only an address that is a multiple of the vector's size.
void write_store_past_caches(const Access& access, const Term& value) {
  Function& function = *value.function;
  const Place place(access);
  const Term stored = value.type.dtype == boolean ? convert(value, u8) : value;
  const int bytes = dtype_bytes(stored.type.dtype) * stored.type.lanes;
  const Term excess = function.term({u64}, "ptrtoint ptr {} to i64", place.pointer) & (bytes - 1);
  function.when(not_equal(excess, 0), [&] { write_store(access, value); });
  function.when(equal(excess, 0), [&] {
    function.declare("!0 = !{i32 1}");
    function.run("store {}, ptr {}, align {}, !nontemporal !0", stored.typed(), place.pointer,
                 bytes);
  });
}

void write_prefetch(const Access& access) {
  Function& function = *access.offset.function;
  function.declare("declare void @llvm.prefetch.p0(ptr, i32, i32, i32)");
  // Data, to be read, into the second-level cache.
  function.run("call void @llvm.prefetch.p0(ptr {}, i32 0, i32 2, i32 1)", Place(access).pointer);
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
