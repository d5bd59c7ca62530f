// What a sort moves: a key and its position in the row, as one or two signed words that compare in
// the order wanted. No two entries of a row are equal, so any way of sorting them is stable.
#pragma once

#include <utility>
#include <vector>

#include "codegen/schedule/point.hpp"

namespace kiln::codegen::sort {

/// A scalar or a vector for each word, the most significant first.
using Entry = std::vector<Value>;

/// A buffer or a tensor for each word.
using Planes = std::vector<int>;

struct EntryFormat {
  int key = kNoStep;  ///< The step that gives it.
  int key_bits = 0;
  std::vector<DType> words;

  /// The narrowest that holds the body's keys and positions.
  static EntryFormat choose(Assumptions& assumptions, const Body& body);

  int bytes() const;
};

/// Emits the operations on entries.
class Entries {
 public:
  Entries(KernelWriter& writer, const EntryFormat& format)
      : writer_(writer), builder_(writer.builder()), format_(format) {}

  KernelWriter& writer() const { return writer_; }

  /// The entry of `point`, which is at `position` in its row. Padding where the point is masked.
  Entry make(Point& point, Value position) const;
  /// As i64.
  Value position(const Entry& entry) const;
  /// No entry comes after it.
  Entry padding(int lanes = 1) const;

  Value less(const Entry& a, const Entry& b) const;
  /// The earlier and the later of the two, in each lane.
  std::pair<Entry, Entry> ordered(const Entry& a, const Entry& b) const;
  /// `a` where `condition` is true or empty, and `b` elsewhere.
  Entry where(Value condition, const Entry& a, const Entry& b) const;
  /// As Builder::pick.
  Entry pick(const std::vector<Entry>& sources, const std::vector<int>& selection) const;

  Planes shared_buffers(std::int64_t size) const;
  Planes buffers_of(const Planes& tensors) const;
  /// Lanes that `mask` turns off read as padding.
  Entry load(const Planes& buffers, Value offset, int lanes = 1, Value mask = {}) const;
  void store(const Planes& buffers, Value offset, const Entry& entry, Value mask = {}) const;

 private:
  Value ordered_key(Point& point) const;
  int position_bits() const { return dtype_bits(format_.words[0]) - format_.key_bits; }

  KernelWriter& writer_;
  Builder& builder_;
  const EntryFormat& format_;
};

}  // namespace kiln::codegen::sort
