#include <array>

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

Value run_group_norm(In in) {
  return to_value(group_norm(operand_of(in["x"]), in["num_groups"].integer(),
                             in["weight"].maybe(operand_of), in["bias"].maybe(operand_of),
                             in["eps"].maybe(operand_of).value_or(1e-5)));
}

Operation adaptive_pool(std::string_view name, decltype(&adaptive_avg_pool2d) function) {
  return {name, "x|input output_size", [function](In in) {
            return to_value(function(operand_of(in["x"]), size2d_of(in["output_size"])));
          }};
}

std::int64_t size1d_of(const Argument& argument) {
  const std::vector<std::int64_t> sizes = argument.each(&Argument::integer);
  if (sizes.size() != 1) {
    argument.refuse("one integer");
  }
  return sizes[0];
}

template <class Size>
Operation convolution(std::string_view name,
                      Expr (*function)(const Operand&, const Operand&, const OptionalOperand&,
                                       const ConvOptions<Size>&),
                      Size (*size_of)(const Argument&)) {
  const auto run = [function, size_of](In in) {
    constexpr std::array<std::string_view, 2> kPaddings = {"valid", "same"};
    const bool is_named = in["padding"].value().template is<std::string_view>();
    const ConvOptions<Size> options = {
        .stride = in["stride"].maybe(size_of).value_or(1),
        .padding = is_named ? Size(0) : in["padding"].maybe(size_of).value_or(0),
        .dilation = in["dilation"].maybe(size_of).value_or(1),
        .groups = in["groups"].maybe(&Argument::integer).value_or(1),
        .same_size = is_named && in["padding"].choice(kPaddings) == 1,
        .out_dtype = in["out_dtype"].maybe(&Argument::dtype),
        .tf32 = in["tf32"].maybe(&Argument::flag).value_or(false)};
    return to_value(function(operand_of(in["x"]), operand_of(in["weight"]),
                             in["bias"].maybe(operand_of), options));
  };
  return {name, "x|input weight bias? stride? padding? dilation? groups? out_dtype? tf32?", run};
}

Value run_embedding(In in) {
  return to_value(embedding(operand_of(in["indices"]), operand_of(in["weight"])));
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
      {"group_norm", "x|input num_groups weight? bias? eps?", run_group_norm},
      convolution("conv1d", conv1d, size1d_of),
      convolution("conv2d", conv2d, size2d_of),
      adaptive_pool("adaptive_max_pool2d", adaptive_max_pool2d),
      adaptive_pool("adaptive_avg_pool2d", adaptive_avg_pool2d),
      {"max_pool2d", "x|input kernel_size stride? padding? dilation? ceil_mode?", run_max_pool2d},
      {"avg_pool2d",
       "x|input kernel_size stride? padding? ceil_mode? count_include_pad? divisor_override?",
       run_avg_pool2d},
      {"embedding", "indices|input weight", run_embedding},
  };
}

}  // namespace kiln::ops
