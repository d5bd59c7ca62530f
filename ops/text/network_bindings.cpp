#include <array>

#include "base/error.hpp"
#include "ops/text/bindings.hpp"
#include "ops/text/conversions.hpp"

namespace kiln::ops {
namespace {

using ir::text::Operation;
using In = const ir::text::Arguments&;

Size2d size2d_of(const Argument& argument) {
  const std::vector<std::int64_t> sizes = argument.each(&Argument::integer);
  if (sizes.empty() || sizes.size() > 2) {
    argument.refuse("an integer or a pair");
  }
  return {sizes.front(), sizes.back()};
}

Value run_gelu(In in) {
  constexpr std::array<std::string_view, 2> kKinds = {"none", "tanh"};
  const int kind = in["approximate"].given() ? in["approximate"].choice(kKinds) : 0;
  return to_value(gelu(operand_of(in["x"]), {static_cast<GeluApproximation>(kind)}));
}

Operation along_axis(std::string_view name, decltype(&softmax) function) {
  return {name, "x|input axis? dtype?", [function](In in) {
            return to_value(function(converted(in["x"], in["dtype"]),
                                     in["axis"].maybe(&Argument::axis).value_or(-1)));
          }};
}

Value run_layer_norm(In in) {
  return to_value(layer_norm(operand_of(in["x"]), in["weight"].maybe(operand_of),
                             in["bias"].maybe(operand_of),
                             in["eps"].maybe(operand_of).value_or(1e-5)));
}

Value run_rms_norm(In in) {
  return to_value(rms_norm(operand_of(in["x"]), in["weight"].maybe(operand_of),
                           in["eps"].maybe(operand_of).value_or(1e-6)));
}

// `momentum` has PyTorch's place among the parameters, but no running statistic is updated.
Value run_batch_norm(In in) {
  const BatchNormOptions options = {
      .weight = in["weight"].maybe(operand_of),
      .bias = in["bias"].maybe(operand_of),
      .training = in["training"].maybe(&Argument::flag).value_or(false),
      .eps = in["eps"].maybe(operand_of).value_or(1e-5)};
  return to_value(batch_norm(operand_of(in["x"]), in["running_mean"].maybe(operand_of),
                             in["running_var"].maybe(operand_of), options));
}

Value run_max_pool2d(In in) {
  const MaxPoolOptions options = {
      .stride = in["stride"].maybe(size2d_of),
      .padding = in["padding"].maybe(size2d_of).value_or(0),
      .dilation = in["dilation"].maybe(size2d_of).value_or(1),
      .ceil_mode = in["ceil_mode"].maybe(&Argument::flag).value_or(false)};
  return to_value(max_pool2d(operand_of(in["x"]), size2d_of(in["kernel_size"]), options));
}

Value run_avg_pool2d(In in) {
  const AvgPoolOptions options = {
      .stride = in["stride"].maybe(size2d_of),
      .padding = in["padding"].maybe(size2d_of).value_or(0),
      .ceil_mode = in["ceil_mode"].maybe(&Argument::flag).value_or(false),
      .count_include_pad = in["count_include_pad"].maybe(&Argument::flag).value_or(true),
      .divisor_override = in["divisor_override"].maybe(&Argument::integer)};
  return to_value(avg_pool2d(operand_of(in["x"]), size2d_of(in["kernel_size"]), options));
}

Value run_embedding(In in) {
  return to_value(embedding(operand_of(in["indices"]), operand_of(in["weight"])));
}

Operation unsupported(std::string_view name, std::string_view parameters) {
  return {name, parameters,
          [name](In) -> Value { fail(ErrorKind::unavailable, "{} is not supported yet", name); }};
}

}  // namespace

Bindings network_bindings() {
  return {
      {"gelu", "x|input approximate?", run_gelu},
      along_axis("softmax", softmax),
      along_axis("log_softmax", log_softmax),
      {"layer_norm", "x|input weight? bias? eps?", run_layer_norm},
      {"rms_norm", "x|input weight? eps?", run_rms_norm},
      {"batch_norm", "x|input running_mean? running_var? weight? bias? training? momentum? eps?",
       run_batch_norm},
      {"max_pool2d", "x|input kernel_size stride? padding? dilation? ceil_mode?", run_max_pool2d},
      {"avg_pool2d",
       "x|input kernel_size stride? padding? ceil_mode? count_include_pad? divisor_override?",
       run_avg_pool2d},
      {"embedding", "indices|input weight", run_embedding},

      unsupported("conv2d", "x|input weight bias? stride? padding? dilation? groups?"),
  };
}

}  // namespace kiln::ops
