#include "codegen/gpu_source/lanes.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "base/dtype.hpp"

namespace kiln::codegen::gpu {
namespace {

bool fills_word_in_order(std::span<const Lane> lanes, int bits) {
  int shift = 0;
  for (const Lane& lane : lanes) {
    if (lane.shift != shift || lane.text != lanes.front().text) {
      return false;
    }
    shift += bits;
  }
  return true;
}

std::string word_of(std::span<const Lane> lanes, DType dtype) {
  const int bits = dtype_bits(dtype);
  if (fills_word_in_order(lanes, bits)) {
    return lanes.front().text;
  }
  if (lanes.size() == 1) {
    const std::string value = expression_of(lanes.front(), dtype);
    return dtype == f32 ? fmt::format("as_u32({})", value) : fmt::format("(u32){}", value);
  }
  std::string word = "(";
  int shift = 0;
  for (const Lane& lane : lanes) {
    word += fmt::format("{}(u32)(u{}){} << {}", shift == 0 ? "" : " | ", bits,
                        expression_of(lane, dtype), shift);
    shift += bits;
  }
  return word + ")";
}

std::string integer_literal(Scalar value) {
  const std::string_view type = dtype_name(value.dtype);
  if (!is_signed_integer(value.dtype)) {
    return value.dtype == u32 ? fmt::format("{}u", value.bits)
                              : fmt::format("({}){}u", type, value.bits);
  }
  const std::int64_t number = value.to_integer();
  if (number == std::numeric_limits<std::int64_t>::min()) {
    return "(i64)0x8000000000000000u";
  }
  return value.dtype == i32 && number >= 0 ? std::to_string(number)
                                           : fmt::format("({}){}", type, number);
}

}  // namespace

std::string expression_of(const Lane& lane, DType dtype) {
  if (!lane.packed() || dtype == u32) {
    return lane.text;
  }
  if (dtype == f32) {
    return fmt::format("as_f32({})", lane.text);
  }
  if (dtype == boolean) {
    return fmt::format("(bool)({} & {:#x})", lane.text, 0xffU << lane.shift);
  }
  if (lane.shift == 0) {
    return fmt::format("({}){}", dtype_name(dtype), lane.text);
  }
  return fmt::format("({})({} >> {})", dtype_name(dtype), lane.text, lane.shift);
}

std::vector<std::string> pack(std::span<const Lane> lanes, DType dtype) {
  std::vector<std::string> words;
  if (dtype_bytes(dtype) > kWordBytes) {
    for (const Lane& lane : lanes) {
      const std::string bits = dtype == f64 ? fmt::format("as_u64({})", lane.text) : lane.text;
      words.push_back(fmt::format("(u32){}", bits));
      words.push_back(fmt::format("(u32)({} >> 32)", bits));
    }
    return words;
  }
  const std::size_t step = std::min<std::size_t>(kWordBytes / dtype_bytes(dtype), lanes.size());
  for (std::size_t first = 0; first < lanes.size(); first += step) {
    words.push_back(word_of(lanes.subspan(first, step), dtype));
  }
  return words;
}

Lanes unpack(std::span<const std::string> words, DType dtype, int count) {
  const int bytes = dtype_bytes(dtype);
  Lanes lanes;
  lanes.reserve(count);
  for (int start = 0; start < count * bytes; start += bytes) {
    const int word = start / kWordBytes;
    if (bytes <= kWordBytes) {
      lanes.push_back({words[word], start % kWordBytes * 8});
      continue;
    }
    const std::string bits = fmt::format("join_words({}, {})", words[word], words[word + 1]);
    lanes.push_back({dtype == f64 ? fmt::format("as_f64({})", bits)
                                  : fmt::format("({}){}", dtype_name(dtype), bits)});
  }
  return lanes;
}

std::string literal_of(Scalar value) {
  if (value.dtype == boolean) {
    return value.bits != 0 ? "true" : "false";
  }
  if (is_small_float(value.dtype)) {
    return fmt::format("({}){:#06x}", dtype_name(value.dtype), value.bits);
  }
  if (is_float(value.dtype)) {
    return fmt::format("as_{}({:#x}u)", dtype_name(value.dtype), value.bits);
  }
  return integer_literal(value);
}

}  // namespace kiln::codegen::gpu
