#include "codegen/cpu/totals.hpp"

namespace kiln::codegen::cpu {

using ir::Index;

Totals::Totals(KernelWriter& writer, int step, const Segments& rows, int lanes, bool is_long)
    : writer_(writer), reducer_(writer, step), lanes_(lanes) {
  Builder& builder = writer.builder();
  Partial start = reducer_.identity(lanes);
  for (const Value part : start) {
    dtypes_.push_back(builder.dtype_of(part));
  }
  if (is_long && dtypes_[0] == f32 && writer.body().steps[step].reduce == ir::ReduceOp::sum) {
    start[0] = builder.cast(start[0], f64);
  }
  if (rows.length() == 1) {
    registers_.emplace(builder, start);
    return;
  }
  for (const Value part : start) {
    buffers_.push_back(builder.shared_buffer(builder.dtype_of(part), rows.length() * lanes));
  }
  repeat(writer, rows.length(), [&](const Index& slot) { hold(slot, start); });
}

Partial Totals::held(const Index& slot) const {
  if (registers_) {
    return registers_->read();
  }
  Partial partial;
  for (const int buffer : buffers_) {
    partial.push_back(
        writer_.builder().load(buffer, writer_.indices().emit(slot * lanes_), lanes_));
  }
  return partial;
}

void Totals::hold(const Index& slot, const Partial& partial) {
  if (registers_) {
    return registers_->assign(partial);
  }
  for (std::size_t part = 0; part < partial.size(); ++part) {
    writer_.builder().store(buffers_[part], writer_.indices().emit(slot * lanes_), partial[part]);
  }
}

void Totals::add(const Index& slot, const Partial& partial) {
  Builder& builder = writer_.builder();
  const Partial before = held(slot);
  Partial added;
  for (std::size_t part = 0; part < partial.size(); ++part) {
    added.push_back(builder.cast(partial[part], builder.dtype_of(before[part])));
  }
  hold(slot, reducer_.combine(before, added));
}

Partial Totals::read(const Index& slot) const {
  Partial partial = held(slot);
  for (std::size_t part = 0; part < partial.size(); ++part) {
    partial[part] = writer_.builder().cast(partial[part], dtypes_[part]);
  }
  return partial;
}

void Totals::fold_lanes() {
  const Partial folded = reducer_.fold_lanes(held(0));
  registers_.emplace(writer_.builder(), folded);
}

}  // namespace kiln::codegen::cpu
