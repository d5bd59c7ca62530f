// Elementwise kernels: each thread takes a few vectors of the flattened iteration space.
#include <algorithm>

#include "base/error.hpp"
#include "codegen/gpu/schedule.hpp"
#include "codegen/schedule/point.hpp"
#include "codegen/schedule/walk.hpp"

namespace kiln::codegen::gpu {
namespace {

using ir::Axes;
using ir::Index;
using ir::Indices;

constexpr int kMapThreads = 256;
constexpr int kThreadsPerProcessor = 2048;
// A thread has at least this many bytes in flight if it can, which is what hides memory's latency.
constexpr int kBytesInFlight = 32;
constexpr int kMaxPoints = 4;
constexpr int kMaxReuse = 2;
constexpr int kMaxCostOfPoints = 512;

class MapSchedule {
 public:
  MapSchedule(ProgramBuilder& program, Body body) : program_(program), body_(std::move(body)) {
    const Index size = size_of(body_.rows);
    // Atomics coalesce only between threads.
    lanes_ = body_.stores[0].accumulates ? 1 : vector_lanes(body_);
    lanes_ = size.range().max < lanes_ ? 1 : lanes_;
    if (const std::optional<std::size_t> axis = interleaved_axis(program, body_)) {
      unrolled_.push_back(body_.rows[*axis]);
    }
    unroll_pieces();
    const int to_fill_device = program.target().processors * kThreadsPerProcessor * lanes_;
    if (!assumptions().at_most(size, to_fill_device)) {
      unroll_for_reuse();
      repeat_for_latency();
    }
  }

  void emit() {
    Axes walked = body_.rows;
    std::erase_if(walked, [&](const ir::Axis& axis) { return is_unrolled(axis); });
    const Walk walk(assumptions(), walked, lanes_);
    const bool has_tail = !walk.is_even() && !assumptions().divisible(walk.size(), lanes_);
    const Index vectors = has_tail ? ceil_div(walk.size(), lanes_) : walk.whole_vectors();

    KernelWriter writer(program_, body_, body_.kind == ir::Group::Kind::update ? "update" : "map");
    const std::string schedule =
        fmt::format("elementwise; a thread takes {} x {} lanes", points() * repeats_, lanes_);
    writer.launch(
        ceil_div(vectors, std::int64_t{kMapThreads} * repeats_), kMapThreads, schedule,
        [&](const Index& block) {
          IndexEmitter& indices = writer.indices();
          const Index thread = indices.bind(writer.builder().thread_index(), kMapThreads);
          const auto vector = [&](int repeat) {
            return (block * repeats_ + repeat) * kMapThreads + thread;
          };
          writer.builder().branch(indices.below(vector(0), walk.whole_vectors()), [&] {
            std::vector<Point> points;
            for (int repeat = 0; repeat < repeats_; ++repeat) {
              const Value mask =
                  repeat == 0 ? Value() : indices.below(vector(repeat), walk.whole_vectors());
              add_points(writer, walk.at_vector(vector(repeat), indices.lane(lanes_)), lanes_, mask,
                         points);
            }
            write_points(points, body_.stores);
          });
          if (has_tail) {
            writer.builder().branch(indices.below(vector(0), floor_mod(walk.size(), lanes_)), [&] {
              std::vector<Point> points;
              add_points(writer, walk.at_element(walk.whole_vectors() * lanes_ + thread), 1, {},
                         points);
              write_points(points, body_.stores);
            });
          }
        });
  }

 private:
  Assumptions& assumptions() { return program_.assumptions(); }

  bool is_unrolled(const ir::Axis& axis) const {
    return std::ranges::find(unrolled_, axis.variable, &ir::Axis::variable) != unrolled_.end();
  }

  int points() const { return static_cast<int>(size_of(unrolled_).offset()); }

  bool can_afford(int factor) const {
    return points() * factor <= kMaxPoints && body_.cost() * points() * factor <= kMaxCostOfPoints;
  }

  bool last_axis_is_even() { return assumptions().divisible(body_.rows.back().extent, lanes_); }

  void split(std::size_t axis, const Index& inner) {
    const ir::AxisSplit split = split_axis(body_.rows, axis, inner);
    body_.substitute(Indices{split.variable}, Indices{split.value});
  }

  // A thread that takes the same place in each piece of a concatenation has no choice to make, and
  // loads once what the pieces share.
  void unroll_pieces() {
    for (const Step& step : body_.steps) {
      for (std::size_t axis = 0; axis < body_.rows.size() && step.kind == Step::Kind::test;
           ++axis) {
        const auto [variable, extent] = body_.rows[axis];
        const Index piece = variable - step.index;
        if (!piece.is_uniform() || piece.range().min < 0 || is_unrolled(body_.rows[axis])) {
          continue;
        }
        const std::int64_t count = floor_div(extent, piece).constant().value_or(0);
        const bool is_last = axis + 1 == body_.rows.size();
        if (count > 1 && count <= kMaxPoints && piece * count == extent &&
            can_afford(static_cast<int>(count)) &&
            (is_last ? assumptions().divisible(piece, lanes_) : last_axis_is_even())) {
          split(axis, piece);
          unrolled_.push_back(body_.rows[axis]);
          break;
        }
      }
    }
  }

  // A thread that takes several rows loads a vector that is broadcast along them once.
  void unroll_for_reuse() {
    std::size_t best_axis = 0;
    int best_bytes = 0;
    for (std::size_t axis = 0; axis + 1 < body_.rows.size(); ++axis) {
      int bytes = 0;
      for (const Access& access : body_.accesses()) {
        const bool is_reused = depends_on(access.offset, body_.rows.back().variable) &&
                               !depends_on(access.offset, body_.rows[axis].variable);
        bytes += is_reused && access.step != kNoStep ? access.bytes : 0;
      }
      if (bytes > best_bytes && !is_unrolled(body_.rows[axis])) {
        best_axis = axis;
        best_bytes = bytes;
      }
    }
    int factor = kMaxReuse;
    while (factor > 1 && !can_afford(factor)) {
      factor /= 2;
    }
    if (best_bytes > 0 && factor > 1 && last_axis_is_even() &&
        assumptions().divisible(body_.rows[best_axis].extent, factor)) {
      const std::size_t before = body_.rows.size();
      split(best_axis, factor);
      unrolled_.push_back(body_.rows[best_axis + body_.rows.size() - before]);
    }
  }

  void repeat_for_latency() {
    int bytes = 0;
    for (const Access& access : body_.streams()) {
      bytes += access.step != kNoStep ? access.bytes * lanes_ : 0;
    }
    while (bytes * repeats_ * points() < kBytesInFlight && can_afford(repeats_ * 2)) {
      repeats_ *= 2;
    }
  }

  // One point for each value of the unrolled axes, at `walked` along the others.
  void add_points(KernelWriter& writer, const Indices& walked, int lanes, Value mask,
                  std::vector<Point>& points) const {
    for (int number = 0; number < this->points(); ++number) {
      const Indices fixed = unflatten(number, extents_of(unrolled_));
      Indices position;
      auto next = walked.begin();
      for (const ir::Axis& axis : body_.rows) {
        position.push_back(is_unrolled(axis)
                               ? substitute(axis.variable, variables_of(unrolled_), fixed)
                               : *next++);
      }
      points.emplace_back(writer, std::move(position), lanes, mask);
    }
  }

  ProgramBuilder& program_;
  Body body_;
  int lanes_ = 1;
  int repeats_ = 1;  ///< Vectors a thread, a block's width apart.
  Axes unrolled_;    ///< Short axes that one thread covers.
};

}  // namespace

std::optional<std::size_t> interleaved_axis(ProgramBuilder& program, const Body& body) {
  std::optional<std::size_t> found;
  for (std::size_t axis = 0; axis + 1 < body.rows.size(); ++axis) {
    const Index& count = body.rows[axis].extent;
    const bool are_few = count.constant() && count.offset() <= kMaxPoints &&
                         count.offset() * body.cost() <= kMaxCostOfPoints;
    for (const Access& load : body.crossing_loads(axis)) {
      if (!are_few || found.value_or(axis) != axis ||
          stride_of(load.offset, body.rows.back().variable) != count) {
        return std::nullopt;
      }
      found = axis;
    }
  }
  return found && program.assumptions().divisible(body.rows.back().extent, vector_lanes(body))
             ? found
             : std::nullopt;
}

void schedule_map(ProgramBuilder& program, Body body) {
  MapSchedule(program, std::move(body)).emit();
}

}  // namespace kiln::codegen::gpu
