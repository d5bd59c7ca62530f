#include "codegen/sort/entries.hpp"

#include <limits>

#include "base/dtype.hpp"

namespace kiln::codegen::sort {
namespace {

using ir::ElementOp;

std::int64_t largest_of(int bits) {
  return std::numeric_limits<std::int64_t>::max() >> (64 - bits);
}

DType signed_of(int bits) {
  if (bits <= 16) {
    return bits == 8 ? i8 : i16;
  }
  return bits == 32 ? i32 : i64;
}

// Widening a 16-bit float keeps its order, and without it the entries may be half as large.
int narrowest_key(const Body& body) {
  const int key = body.stores[0].value;
  const Step& step = body.steps[key];
  if (step.kind != Step::Kind::element || step.element != ElementOp::cast || step.dtype != f32) {
    return key;
  }
  const DType source = body.steps[step.operands[0]].dtype;
  return source == f16 || source == bf16 ? step.operands[0] : key;
}

}  // namespace

EntryFormat EntryFormat::choose(Assumptions& assumptions, const Body& body) {
  const int key = narrowest_key(body);
  const int bits = dtype_bits(body.steps[key].dtype);
  const ir::Index length = size_of(body.columns);
  for (const DType word : {i32, i64}) {
    const int spare = dtype_bits(word) - bits;
    if (spare > 0 && assumptions.at_most(length, std::int64_t{1} << spare)) {
      return {key, bits, {word}};
    }
  }
  const DType position = assumptions.at_most(length, largest_of(32)) ? i32 : i64;
  return {key, bits, {bits == 64 ? i64 : i32, position}};
}

int EntryFormat::bytes() const {
  int total = 0;
  for (const DType word : words) {
    total += dtype_bytes(word);
  }
  return total;
}

// The key as a signed integer of `key_bits` that ascends in the order wanted, in the first word's
// dtype.
Value Entries::ordered_key(Point& point) const {
  const DType dtype = point.steps()[format_.key].dtype;
  const std::int64_t largest = largest_of(format_.key_bits);
  Value key = builder_.cast(builder_.bitcast(point.value(format_.key), signed_of(format_.key_bits)),
                            format_.key_bits == 64 ? i64 : i32);
  if (is_float(dtype)) {
    const Scalar infinity = Scalar::from_double(dtype, std::numeric_limits<double>::infinity());
    const Value magnitude = builder_.with_integer(ElementOp::bit_and, key, largest);
    const Value is_number = builder_.with_integer(ElementOp::less_equal, magnitude,
                                                  static_cast<std::int64_t>(infinity.bits));
    const Value number =
        builder_.where(builder_.with_integer(ElementOp::less, key, 0),
                       builder_.element(ElementOp::negative, {magnitude}), magnitude);
    key = builder_.where(is_number, number, builder_.integer(builder_.dtype_of(key), largest));
  } else if (is_unsigned_integer(dtype)) {
    key = builder_.with_integer(ElementOp::bit_xor, key, -largest - 1);
  }
  key = writer_.body().descending ? builder_.element(ElementOp::invert, {key}) : key;
  return builder_.cast(key, format_.words[0]);
}

Entry Entries::make(Point& point, Value position) const {
  Entry entry = {ordered_key(point), builder_.cast(position, format_.words.back())};
  if (format_.words.size() == 1) {
    const Value key = builder_.with_integer(ElementOp::shift_left, entry[0], position_bits());
    entry = {builder_.element(ElementOp::bit_or, {key, entry[1]})};
  }
  for (Value& word : entry) {
    word = builder_.splat(word, point.lanes());
  }
  return where(point.mask(), entry, padding());
}

Value Entries::position(const Entry& entry) const {
  const Value position = entry.size() == 1 ? builder_.with_integer(ElementOp::bit_and, entry[0],
                                                                   largest_of(position_bits() + 1))
                                           : entry[1];
  return builder_.cast(position, i64);
}

Entry Entries::padding(int lanes) const {
  Entry entry;
  for (const DType word : format_.words) {
    entry.push_back(builder_.splat(builder_.integer(word, largest_of(dtype_bits(word))), lanes));
  }
  return entry;
}

Value Entries::less(const Entry& a, const Entry& b) const {
  const Value first = builder_.less(a[0], b[0]);
  if (a.size() == 1) {
    return first;
  }
  const Value second = builder_.both(builder_.equal(a[0], b[0]), builder_.less(a[1], b[1]));
  return builder_.element(ElementOp::bit_or, {first, second});
}

std::pair<Entry, Entry> Entries::ordered(const Entry& a, const Entry& b) const {
  if (a.size() == 1) {
    return {{builder_.element(ElementOp::minimum, {a[0], b[0]})},
            {builder_.element(ElementOp::maximum, {a[0], b[0]})}};
  }
  const Value in_order = less(a, b);
  return {where(in_order, a, b), where(in_order, b, a)};
}

Entry Entries::where(Value condition, const Entry& a, const Entry& b) const {
  Entry entry;
  for (std::size_t word = 0; word < a.size(); ++word) {
    entry.push_back(builder_.where(condition, a[word], b[word]));
  }
  return entry;
}

Entry Entries::pick(const std::vector<Entry>& sources, const std::vector<int>& selection) const {
  Entry entry;
  for (std::size_t word = 0; word < format_.words.size(); ++word) {
    std::vector<Value> words;
    words.reserve(sources.size());
    for (const Entry& source : sources) {
      words.push_back(source[word]);
    }
    entry.push_back(builder_.pick(std::move(words), selection));
  }
  return entry;
}

Planes Entries::shared_buffers(std::int64_t size) const {
  Planes buffers;
  for (const DType word : format_.words) {
    buffers.push_back(builder_.shared_buffer(word, size));
  }
  return buffers;
}

Planes Entries::buffers_of(const Planes& tensors) const {
  Planes buffers;
  for (const int tensor : tensors) {
    buffers.push_back(writer_.buffer(tensor));
  }
  return buffers;
}

Entry Entries::load(const Planes& buffers, Value offset, int lanes, Value mask) const {
  Entry entry;
  for (const int buffer : buffers) {
    entry.push_back(builder_.load(buffer, offset, lanes, mask));
  }
  return where(mask, entry, padding());
}

void Entries::store(const Planes& buffers, Value offset, const Entry& entry, Value mask) const {
  for (std::size_t word = 0; word < buffers.size(); ++word) {
    builder_.store(buffers[word], offset, entry[word], mask);
  }
}

}  // namespace kiln::codegen::sort
