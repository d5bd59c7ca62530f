#pragma once

#include <functional>
#include <span>

#include "codegen/schedule/kernel_writer.hpp"

namespace kiln::codegen::cpu {

/// One vector of a segment.
struct Spot {
  ir::Indices position;
  ir::Index slot;  ///< Its number within the segment.
  Value mask;      ///< The lanes that are before the end of the axis.
};

/// Cuts some axes into segments, in row-major order. A segment is a run of vectors along the last
/// axis, so only its start takes a division to find.
class Segments {
 public:
  Segments() = default;

  /// A segment has at most `length` vectors. There are fewer lanes if the last axis is short.
  Segments(const ir::Axes& axes, int lanes, std::int64_t length);

  int lanes() const { return lanes_; }
  std::int64_t length() const { return length_; }
  ir::Index count() const;
  /// Of the last axis.
  const ir::Index& extent() const { return extent_; }

  /// The elements of the longest segment.
  ir::Index elements() const;

  /// Where segment `number` starts.
  ir::Indices start(const ir::Index& number) const;

  /// Emits the loops over segment `number`. One takes `unroll` whole vectors at a time, and another
  /// takes the rest singly, under a mask. If `unroll` is 0 there is only the second.
  void visit(KernelWriter& writer, const ir::Index& number, int unroll,
             const std::function<void(std::span<const Spot>)>& body) const;

  /// As `visit`, one vector at a time.
  void visit_each(KernelWriter& writer, const ir::Index& number, bool always_masks,
                  const std::function<void(const Spot&)>& body) const;

  /// As `visit_each`, but a long axis starts with a short vector, after which the whole ones are
  /// aligned in the result that `stores` go to first. The slots then mean nothing. `locate` turns a
  /// position in these axes into one in all the body's.
  void visit_aligned(KernelWriter& writer, const ir::Index& number, std::span<const Store> stores,
                     const std::function<ir::Indices(const ir::Indices&)>& locate,
                     const std::function<void(const Spot&)>& body) const;

 private:
  ir::Index misalignment(const Body& body, std::span<const Store> stores,
                         const ir::Indices& position) const;

  ir::Indices counts_ = {1};  ///< The outer extents, then the segments along the last axis.
  ir::Index extent_ = 1;
  bool has_axes_ = false;
  int lanes_ = 1;
  std::int64_t length_ = 1;
};

/// Runs `body` for each number below `count`, without a loop if that is 0 or 1.
void repeat(KernelWriter& writer, const ir::Index& count,
            const std::function<void(const ir::Index&)>& body);

/// Runs `body` for the numbers in share `part` of those below `count`, `each` to a share.
void repeat_share(KernelWriter& writer, const ir::Index& count, const ir::Index& each,
                  const ir::Index& part, const std::function<void(const ir::Index&)>& body);

}  // namespace kiln::codegen::cpu
