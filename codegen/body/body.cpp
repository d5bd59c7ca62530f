#include "codegen/body/body.hpp"

#include <algorithm>

#include "base/dtype.hpp"
#include "ir/custom.hpp"

namespace kiln::codegen {
namespace {

using ir::Axes;
using ir::Index;

void split_divided_axes(Body& body, Axes& axes) {
  while (true) {
    std::optional<ir::AxisSplit> split;
    body.for_each_index(
        [&](const Index& index) { split = split ? split : split_at_division(axes, index); });
    if (!split) {
      return;
    }
    body.substitute(ir::Indices{split->variable}, ir::Indices{split->value});
  }
}

void join_neighbours(Body& body, Axes& axes) {
  for (std::ptrdiff_t inner = std::ssize(axes) - 1; inner > 0; --inner) {
    const ir::Axis low = axes[inner];
    const ir::Axis high = axes[inner - 1];
    bool joinable = true;
    body.for_each_index([&](const Index& index) {
      const std::optional<Index> stride = stride_of(index, low.variable);
      joinable = joinable && stride && stride_of(index, high.variable) == *stride * low.extent;
    });
    if (joinable) {
      const Index extent = high.extent * low.extent;
      axes[inner - 1] = {Index::variable(extent), extent};
      body.substitute(ir::Indices{high.variable, low.variable},
                      ir::Indices{0, axes[inner - 1].variable});
      axes.erase(axes.begin() + inner);
    }
  }
}

}  // namespace

int Body::stages() const {
  return std::ranges::max(steps, {}, &Step::stage).stage;
}

std::vector<int> Body::anchors(int stage) const {
  std::vector<int> found;
  for (int number = 0; number < std::ssize(steps); ++number) {
    const Step& step = steps[number];
    if ((step.kind == Step::Kind::reduce || step.kind == Step::Kind::scan) && step.stage == stage) {
      found.push_back(number);
    }
  }
  return found;
}

std::vector<Access> Body::accesses() const {
  std::vector<Access> found;
  for (const Store& store : stores) {
    found.push_back({store.offset, store.tensor, dtype_bytes(steps[store.value].dtype)});
  }
  for (int number = 0; number < std::ssize(steps); ++number) {
    const Step& step = steps[number];
    if (step.kind == Step::Kind::load) {
      found.push_back({step.index, step.number, dtype_bytes(step.dtype), number});
    }
  }
  return found;
}

std::vector<Access> Body::streams() const {
  const Axes axes = joined(rows, columns);
  const auto reach = [&](const Access& access) {
    return std::ranges::count_if(
        axes, [&](const ir::Axis& axis) { return depends_on(access.offset, axis.variable); });
  };
  std::vector<Access> found = accesses();
  const auto widest = reach(std::ranges::max(found, {}, reach));
  std::erase_if(found, [&](const Access& access) { return reach(access) < widest; });
  return found;
}

std::vector<Access> Body::crossing_loads(std::size_t axis) const {
  std::vector<Access> found = streams();
  std::erase_if(found, [&](const Access& access) {
    return access.step == kNoStep || steps[access.step].mask != kNoStep ||
           !is_contiguous_along(access.offset, rows[axis]) ||
           is_contiguous_along(access.offset, rows.back()) ||
           stride_of(access.offset, rows.back().variable).value_or(0) == 0;
  });
  return found;
}

bool Body::reads(int tensor) const {
  return std::ranges::any_of(steps, [&](const Step& step) {
    return step.kind == Step::Kind::load && step.number == tensor;
  });
}

int Body::cost() const {
  int total = 0;
  for (const Step& step : steps) {
    total += step.kind == Step::Kind::element ? cost_of(step.element) : 1;
    total += step.kind == Step::Kind::pointwise ? ir::kScalarCallCost : 0;
  }
  return total;
}

void Body::for_each_index(const std::function<void(Index&)>& visit) {
  for (Step& step : steps) {
    if (!step.index.is_uniform() && step.kind != Step::Kind::check) {
      visit(step.index);
    }
  }
  for (Store& store : stores) {
    visit(store.offset);
  }
}

void Body::substitute(std::span<const Index> variables, std::span<const Index> values) {
  for_each_index([&](Index& index) { index = ir::substitute(index, variables, values); });
}

void Body::remove_unused_steps() {
  std::vector<int> numbers(steps.size(), kNoStep);
  const auto for_each_reference = [](auto& user, const auto& visit) {
    if constexpr (requires { user.operands; }) {
      std::ranges::for_each(user.operands, visit);
    } else {
      visit(user.value);
    }
    if (user.mask != kNoStep) {
      visit(user.mask);
    }
  };
  const auto mark = [&](int step) { numbers[step] = step; };
  const auto renumber = [&](int& step) { step = numbers[step]; };
  for (Store& store : stores) {
    for_each_reference(store, mark);
  }
  for (std::ptrdiff_t step = std::ssize(steps) - 1; step >= 0; --step) {
    if (numbers[step] != kNoStep) {
      for_each_reference(steps[step], mark);
    }
  }
  std::vector<Step> kept;
  for (std::size_t step = 0; step < steps.size(); ++step) {
    if (numbers[step] != kNoStep) {
      numbers[step] = static_cast<int>(kept.size());
      for_each_reference(kept.emplace_back(std::move(steps[step])), renumber);
    }
  }
  steps = std::move(kept);
  for (Store& store : stores) {
    for_each_reference(store, renumber);
  }
  std::erase_if(products, [&](const Product& product) { return numbers[product.sum] == kNoStep; });
  for (Product& product : products) {
    product = {numbers[product.left], numbers[product.right], numbers[product.sum]};
  }
}

void Body::simplify_axes() {
  if (kind == ir::Group::Kind::matmul || kind == ir::Group::Kind::attention) {
    const Axes matrix(rows.end() - 2, rows.end());
    rows.resize(rows.size() - 2);
    if (kind == ir::Group::Kind::attention) {
      split_divided_axes(*this, rows);  // Parts the heads of the keys from those that share one.
    }
    join_neighbours(*this, rows);
    rows = joined(rows, matrix);
    return;
  }
  split_divided_axes(*this, rows);
  join_neighbours(*this, rows);
  if (kind != ir::Group::Kind::sort) {
    split_divided_axes(*this, columns);
    join_neighbours(*this, columns);
  }
}

bool is_contiguous_along(const Index& offset, const ir::Axis& axis) {
  const std::optional<Index> stride = stride_of(offset, axis.variable);
  return stride == Index(1) || stride == Index(-1);
}

bool move_contiguous_last(Axes& axes, const Index& offset) {
  const auto found = std::ranges::find_if(
      axes, [&](const ir::Axis& axis) { return is_contiguous_along(offset, axis); });
  if (found == axes.end()) {
    return false;
  }
  std::rotate(found, found + 1, axes.end());
  return true;
}

}  // namespace kiln::codegen
