#include "codegen/gpu/row_cursor.hpp"

namespace kiln::codegen::gpu {

namespace {

using ir::Index;

constexpr int kPartialsInFlight = 8;

Index rows_of_lanes(const RowLayout& layout, const Index& vector, const Index& lane) {
  if (!layout.across_rows) {
    return vector;
  }
  const int apart = layout.spread ? layout.stride : 1;
  return (floor_div(vector, apart) * layout.lanes + lane) * apart + floor_mod(vector, apart);
}

}  // namespace

RowCursor::RowCursor(KernelWriter& writer, const RowLayout& layout, Team& team, const Index& row)
    : writer_(writer),
      layout_(layout),
      team_(team),
      rows_(writer.assumptions(), writer.body().rows, layout.across_rows ? layout.lanes : 1),
      columns_(writer.assumptions(), writer.body().columns, layout.across_rows ? 1 : layout.lanes),
      lane_rows_(rows_of_lanes(layout, row, writer.indices().lane(rows_.lanes()))),
      position_(layout.spread ? rows_.at_element(lane_rows_)
                              : rows_.at_vector(row, writer.indices().lane(rows_.lanes()))),
      mask_(layout.spread ? writer.indices().below(lane_rows_, rows_.size())
                          : writer.indices().below(row, rows_.whole_vectors())),
      head_(floor_mod(-substitute(layout.row_start, variables_of(writer.body().rows), position_),
                      layout.lanes)) {}

std::vector<Point> RowCursor::chunk(const Index& chunk) const {
  IndexEmitter& indices = writer_.indices();
  const int lanes = columns_.lanes();
  std::vector<Point> points;
  for (int slot = 0; slot < layout_.slots; ++slot) {
    const Index vector = chunk * layout_.team * layout_.slots + team_.vector_in_chunk(slot);
    const Index first = head_ + vector * lanes;
    const Value inside = head_ == 0 ? indices.below(vector, columns_.whole_vectors())
                                    : indices.below(first, columns_.size() - (lanes - 1));
    const ir::Indices columns = head_ == 0 ? columns_.at_vector(vector, indices.lane(lanes))
                                           : columns_.at_element(first + indices.lane(lanes));
    points.emplace_back(writer_, concatenated(position_, columns), layout_.lanes,
                        writer_.builder().both(mask_, inside));
  }
  return points;
}

Point RowCursor::element(const Index& column, Value mask) const {
  return {writer_, concatenated(position_, columns_.at_element(column)), 1,
          writer_.builder().both(mask_, mask)};
}

// In the variant for any size, a row may end within its head.
Index RowCursor::tail_start() const {
  return head_ + floor_div(max(columns_.size() - head_, 0), layout_.lanes) * layout_.lanes;
}

Point RowCursor::head(Value active) const {
  const Value inside = writer_.indices().below(team_.member(), min(head_, columns_.size()));
  return element(team_.member(), writer_.builder().both(active, inside));
}

Point RowCursor::tail(Value active) const {
  const Index column = tail_start() + team_.member();
  return element(column,
                 writer_.builder().both(active, writer_.indices().below(column, columns_.size())));
}

Point RowCursor::ends(Value active) const {
  if (head_ == 0) {
    return tail(active);
  }
  Builder& builder = writer_.builder();
  IndexEmitter& indices = writer_.indices();
  const Value member = indices.emit(team_.member());
  const Value in_head = builder.less(member, indices.emit(head_));
  const Value column =
      builder.where(in_head, member, indices.emit(tail_start() + team_.member() - head_));
  const Value inside = builder.less(column, indices.emit(columns_.size()));
  return element(indices.bind(column, columns_.size()), builder.both(active, inside));
}

Point RowCursor::whole() const {
  return {writer_, concatenated(position_, ir::Indices(writer_.body().columns.size())),
          rows_.lanes(), mask_};
}

// Whichever of row and split runs over neighbouring threads is the inner axis.
Index RowCursor::partial_offset(const Index& split) const {
  if (!layout_.across_rows) {
    return lane_rows_ * layout_.splits + split;
  }
  return split * (layout_.spread ? rows_.size() : rows_.whole_vectors() * rows_.lanes()) +
         lane_rows_;
}

void RowCursor::store_partial(std::span<const int> tensors, const Index& split,
                              const Partial& partial) const {
  Builder& builder = writer_.builder();
  const Value mask = builder.both(mask_, writer_.indices().below(team_.member(), 1));
  for (std::size_t part = 0; part < partial.size(); ++part) {
    const DType stored = writer_.program().tensor(tensors[part]).dtype;
    writer_.store(tensors[part], partial_offset(split), builder.cast(partial[part], stored), mask);
  }
}

Partial RowCursor::load_partials(std::span<const int> tensors, const Reducer& reducer,
                                 const Index& count) const {
  Builder& builder = writer_.builder();
  const Partial nothing = reducer.identity(rows_.lanes());
  const Accumulator total(builder, nothing);
  const Index per_round = layout_.team * kPartialsInFlight;
  writer_.loop(0, count, per_round, [&](const Index& first) {
    std::vector<Partial> found = {total.read()};
    for (int slot = 0; slot < kPartialsInFlight; ++slot) {
      const Index split = first + layout_.team * slot + team_.member();
      const Value mask = builder.both(mask_, writer_.indices().below(split, count));
      Partial partial;
      for (std::size_t part = 0; part < tensors.size(); ++part) {
        partial.push_back(builder.cast(writer_.load(tensors[part], partial_offset(split), mask),
                                       builder.dtype_of(nothing[part])));
      }
      found.push_back(reducer.where(mask, partial, nothing));
    }
    total.assign(reducer.combine_all(std::move(found)));
  });
  Team::Contribution contribution = {&reducer, total.read()};
  team_.all_reduce({&contribution, 1});
  return contribution.partial;
}

// Neighbouring blocks take neighbouring memory: other rows across rows, and else the same row.
void launch_rows(KernelWriter& writer, const RowLayout& layout, const Index& parts,
                 const std::function<void(const Index&, const Index&)>& block_body) {
  const Index tiles = row_tiles(writer.assumptions(), writer.body(), layout);
  writer.builder().kernel().min_blocks = layout.min_blocks;
  writer.launch(tiles * parts, layout.threads, layout.describe(), [&](const Index& block) {
    if (layout.across_rows) {
      block_body(floor_mod(block, tiles), floor_div(block, tiles));
    } else {
      block_body(floor_div(block, parts), floor_mod(block, parts));
    }
  });
}

std::vector<int> add_partial_tensors(ProgramBuilder& program, const Body& body,
                                     const RowLayout& layout, int step) {
  std::vector<int> tensors;
  for (const DType dtype : partial_dtypes(body, step, i64)) {
    tensors.push_back(program.add_temporary(dtype, size_of(body.rows) * layout.splits));
  }
  return tensors;
}

}  // namespace kiln::codegen::gpu
