// Where the passes of a sort get their entries and leave them.
#pragma once

#include <functional>

#include "codegen/sort/entries.hpp"

namespace kiln::codegen::sort {

/// `lanes` neighbouring columns of one row, from `column` on.
struct Place {
  ir::Index row;
  ir::Index column;
  int lanes = 1;
  Value mask;  ///< Where it is false, a read gives padding and a write is dropped.
};

struct Source {
  std::function<Entry(const Entries&, const Place&)> read;
  Planes temporaries;
  bool across_rows = false;  ///< Neighbours in memory are in neighbouring rows.
};

struct Sink {
  std::function<void(const Entries&, const Place&, const Entry&)> write;
  Planes temporaries;
  bool across_rows = false;
};

/// Rows of entries in temporaries.
struct Table {
  Planes tensors;
  ir::Index length;  ///< Of a row.
  ir::Index start;   ///< Of the first row.

  /// Adds temporaries of `size` entries.
  static Table add(ProgramBuilder& program, const EntryFormat& format, const ir::Index& length,
                   const ir::Index& size);

  ir::Index offset(const ir::Index& row, const ir::Index& column) const {
    return start + row * length + column;
  }

  Source source() const;
  Sink sink() const;
};

/// The entry of the body's key at `columns`, which has the place's lanes and replaces its column.
Entry read_key(const Entries& entries, const Place& place, const ir::Index& columns);

/// The body's keys.
Source keys_of(const Body& body);

/// The body's stores, which take the entries' positions.
Sink results_of(const Body& body);

}  // namespace kiln::codegen::sort
