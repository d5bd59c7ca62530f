#include "codegen/sort/rows.hpp"

#include <algorithm>

namespace kiln::codegen::sort {
namespace {

using ir::Index;

Point point_at(KernelWriter& writer, const Place& place, const Index& columns) {
  const Body& body = writer.body();
  ir::Indices position = unflatten(place.row, extents_of(body.rows));
  if (!body.columns.empty()) {
    position.push_back(columns);
  }
  return {writer, std::move(position), place.lanes, place.mask};
}

Index columns_of(const Entries& entries, const Place& place) {
  return place.column + entries.writer().indices().lane(place.lanes);
}

bool runs_across_rows(const Body& body, const Index& offset) {
  return !body.rows.empty() && is_contiguous_along(offset, body.rows.back());
}

}  // namespace

Table Table::add(ProgramBuilder& program, const EntryFormat& format, const Index& length,
                 const Index& size) {
  Table table = {.length = length};
  for (const DType word : format.words) {
    table.tensors.push_back(program.add_temporary(word, size));
  }
  return table;
}

Source Table::source() const {
  const auto read = [table = *this](const Entries& entries, const Place& place) {
    const Value first = entries.writer().indices().emit(table.offset(place.row, place.column));
    return entries.load(entries.buffers_of(table.tensors), first, place.lanes, place.mask);
  };
  return {read, tensors};
}

Sink Table::sink() const {
  const auto write = [table = *this](const Entries& entries, const Place& place,
                                     const Entry& entry) {
    const Value first = entries.writer().indices().emit(table.offset(place.row, place.column));
    entries.store(entries.buffers_of(table.tensors), first, entry, place.mask);
  };
  return {write, tensors};
}

Entry read_key(const Entries& entries, const Place& place, const Index& columns) {
  Point point = point_at(entries.writer(), place, columns);
  return entries.make(point, entries.writer().indices().emit(columns));
}

Source keys_of(const Body& body) {
  const auto read = [](const Entries& entries, const Place& place) {
    return read_key(entries, place, columns_of(entries, place));
  };
  const bool across_rows = std::ranges::any_of(body.streams(), [&](const Access& access) {
    return access.step != kNoStep && runs_across_rows(body, access.offset);
  });
  return {.read = read, .across_rows = across_rows};
}

Sink results_of(const Body& body) {
  const auto write = [](const Entries& entries, const Place& place, const Entry& entry) {
    KernelWriter& writer = entries.writer();
    Builder& builder = writer.builder();
    const Point point = point_at(writer, place, columns_of(entries, place));
    for (const Store& store : writer.body().stores) {
      const Index offset = point.locate(store.offset);
      // In a row of one, no lane but the first is there.
      const auto used = [&](Value value) {
        return value && writer.indices().lanes_of(offset) == 1 ? builder.lane(value, 0) : value;
      };
      writer.store(store.tensor, offset, used(entries.position(entry)), used(place.mask));
    }
  };
  return {.write = write, .across_rows = runs_across_rows(body, body.stores[0].offset)};
}

}  // namespace kiln::codegen::sort
