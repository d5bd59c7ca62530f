#include "codegen/gpu_source/accesses.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/dtype.hpp"

namespace kiln::codegen::gpu {
namespace {

constexpr int kWidestAccess = 16;

/// An access is split into equal pieces, each one instruction.
struct Piece {
  int lanes;
  int bytes;
};

bool is_one_run(const Access& access) {
  return access.offset.lanes.size() == 1 && (access.mask == nullptr || access.mask->uniform());
}

Piece piece_of(const Access& access) {
  const int element = dtype_bytes(access.type.dtype);
  if (!is_one_run(access)) {
    return {1, element};
  }
  const int aligned = std::max(access.alignment & -access.alignment, element);
  const int bytes = std::min({kWidestAccess, aligned, element * access.type.lanes});
  return {bytes / element, bytes};
}

/// The buffer and the offset of `lane`, as two arguments of a call.
std::string place_of(const Access& access, int lane) {
  const std::int64_t extra = access.displacement + (access.offset.lanes.size() == 1 ? lane : 0);
  const std::string offset = access.offset.expression(lane);
  return extra == 0 ? fmt::format("{}, {}", access.buffer_name, offset)
                    : fmt::format("{}, (i64){} + {}", access.buffer_name, offset, extra);
}

std::string load_call(Writer& writer, const Access& access, int lane, int bytes) {
  const std::string place = place_of(access, lane);
  if (access.mask == nullptr) {
    return fmt::format("load<{}>({})", bytes, place);
  }
  writer.require(Section::masked_load);
  const std::string mask = access.mask->expression(lane);
  if (access.buffer.space == Buffer::Space::shared) {
    return fmt::format("load_if<{}>({}, {})", bytes, mask, place);
  }
  return fmt::format("load_global_if<{}, {}>({}, {})", bytes, access.never_changes, mask, place);
}

std::string unaligned_load_call(Writer& writer, const Access& access, int lane, int bytes) {
  writer.require(Section::masked_load);
  writer.require(Section::unaligned_load);
  return fmt::format("load_unaligned_if<{}, {}>({}, {})", bytes, access.never_changes,
                     access.mask == nullptr ? "true" : access.mask->expression(lane),
                     place_of(access, lane));
}

void print_masked(Writer& writer, const Access& access, int lane, std::string_view statement) {
  if (access.mask == nullptr) {
    writer.plain_line(statement);
  } else {
    writer.line("if ({}) {}", access.mask->expression(lane), statement);
  }
}

}  // namespace

Lanes print_load(Writer& writer, const Access& access) {
  Piece piece = piece_of(access);
  const int element = dtype_bytes(access.type.dtype);
  const int widest = std::min(kWidestAccess, element * access.type.lanes);
  // Pieces smaller than a register would each take a load and a register of their own.
  const bool in_words = piece.bytes < kWordBytes && widest > kWordBytes && is_one_run(access) &&
                        access.buffer.space != Buffer::Space::shared;
  if (in_words) {
    piece = {widest / element, widest};
  }
  const auto call = in_words ? unaligned_load_call : load_call;
  Lanes result;
  for (int lane = 0; lane < access.type.lanes; lane += piece.lanes) {
    const std::string name = writer.define("Words", call(writer, access, lane, piece.bytes));
    const std::array words = {name + ".x", name + ".y", name + ".z", name + ".w"};
    const Lanes lanes = unpack(words, access.type.dtype, piece.lanes);
    result.insert(result.end(), lanes.begin(), lanes.end());
  }
  return result;
}

void print_store(Writer& writer, const Access& access, const Operand& value) {
  const Piece piece = piece_of(access);
  for (int lane = 0; lane < access.type.lanes; lane += piece.lanes) {
    const auto words = pack(std::span(value.lanes).subspan(lane, piece.lanes), value.dtype);
    print_masked(writer, access, lane,
                 fmt::format("store<{}>({}, {});", piece.bytes, place_of(access, lane),
                             fmt::join(words, ", ")));
  }
}

void print_atomic_add(Writer& writer, const Access& access, const Operand& value) {
  writer.require(Section::atomic);
  // Neither vendor has a signed 64-bit add, and the unsigned one gives the same bits.
  const DType dtype = is_float(value.dtype) ? value.dtype : unsigned_of(value.dtype);
  print_masked(writer, access, 0,
               fmt::format("atomic_add(({0}*)address_of<{1}>({2}), ({0}){3});", dtype_name(dtype),
                           dtype_bytes(dtype), place_of(access, 0), value.expression()));
}

void print_cluster_store(Writer& writer, const Access& access, const Operand& value,
                         const Operand& block) {
  writer.require(Section::cluster);
  const auto words = pack(value.lanes, value.dtype);
  writer.line("cluster_store<{}>({}, {}, {});", dtype_bytes(value.dtype), block.expression(),
              place_of(access, 0), fmt::join(words, ", "));
}

}  // namespace kiln::codegen::gpu
