// Tracing a launch of a user's kernel.
#include <algorithm>

#include "jit/custom_call/traced_kernel.hpp"
#include "kiln/custom_op.hpp"
#include "ops/call.hpp"
#include "ops/nodes.hpp"
#include "ops/number.hpp"

namespace kiln {
namespace detail {

class CustomCallBuilder {
  using Kind = ir::CustomLaunch::Argument::Kind;

 public:
  CustomCallBuilder(const Kernel& kernel, const CallGrid& grid)
      : launch_{.kernel = traced_kernel(kernel),
                .blocks = three_sizes(grid.blocks),
                .threads = three_sizes(grid.threads),
                .shared_bytes = ops::Access::index(grid.shared_bytes)} {}

  void add(const CallArgument& argument) {
    if (argument.dtype_ == i4 || (argument.value_ && argument.value_->dtype() == i4)) {
      ops::reject(ErrorKind::dtype, "argument {} is of i4, which a kernel can't address",
                  launch_.arguments.size());
    }
    if (argument.dtype_) {
      launch_.arguments.push_back({Kind::result, static_cast<int>(launch_.results.size())});
      launch_.results.push_back({*argument.dtype_, ops::Access::indices(argument.shape_)});
      if (argument.value_) {
        launch_.results.back().initial = add_operand(*argument.value_);
      }
    } else if (argument.value_) {
      // A number keeps its 64 bits until it meets its parameter.
      const Expr& value = *argument.value_;
      const Expr exact =
          ops::is_number(value) ? ops::Access::wrap(ops::Access::number(value)) : value;
      launch_.arguments.push_back({Kind::operand, add_operand(exact)});
    } else {
      launch_.arguments.push_back({.kind = Kind::bytes, .bytes = argument.bytes_});
    }
  }

  std::vector<Expr> finish() && {
    if (launch_.results.empty()) {
      ops::reject(ErrorKind::argument,
                  "no argument is a CallArgument::output, so it has no effect");
    }
    const auto launch = std::make_shared<const ir::CustomLaunch>(std::move(launch_));
    const Expr call = ops::make(ir::CustomCall{launch}, boolean, {}, operands_);
    ir::verify(*ops::Access::node(call));
    std::vector<Expr> results;
    for (const ir::CustomLaunch::Result& result : launch->results) {
      const ir::CustomResult which = {static_cast<int>(results.size())};
      results.push_back(ops::make(which, result.dtype, result.shape, {call}));
    }
    return results;
  }

 private:
  static std::array<ir::Index, 3> three_sizes(const Dims& sizes) {
    std::array<ir::Index, 3> all = {1, 1, 1};
    if (sizes.empty() || sizes.size() > all.size()) {
      ops::reject(ErrorKind::shape, "a grid or a block has 1 to 3 sizes, not {}", sizes.size());
    }
    std::ranges::transform(sizes, all.begin(), ops::Access::index);
    return all;
  }

  int add_operand(const Expr& value) {
    operands_.push_back(value);
    return static_cast<int>(operands_.size()) - 1;
  }

  ir::CustomLaunch launch_;
  std::vector<Expr> operands_;
};

}  // namespace detail

std::vector<Expr> custom_call(const Kernel& kernel, const CallGrid& grid,
                              const std::vector<CallArgument>& arguments,
                              std::source_location where) {
  const ops::Call in_progress(kernel.name(), where);
  detail::CustomCallBuilder builder(kernel, grid);
  for (const CallArgument& argument : arguments) {
    builder.add(argument);
  }
  return std::move(builder).finish();
}

}  // namespace kiln
