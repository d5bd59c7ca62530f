// The types of convolutions and their kin, and the mistakes that they refuse.
#include <doctest/doctest.h>

#include "tests/support/text.hpp"

namespace kiln::test {
namespace {

constexpr std::string_view kImageAndFilters =
    "x: f16[N, 4, 8, 9], w: f16[6, 4, 3, 3], b: f32[6], q: i8[6, 4, 3, 3]";

TEST_CASE("the types of convolutions") {
  check_types(
      kImageAndFilters,
      {
          {"conv2d(input=x, weight=w, bias=b, stride=(2, 1), padding=1)", "f16[N, 6, 4, 9]"},
          {"conv2d(x, w, padding='same', dilation=3, out_dtype=f32)", "f32[N, 6, 8, 9]"},
          {"conv2d(q, q), conv2d(x, q)", "i32[6, 6, 1, 1], f16[N, 6, 6, 7]"},
          {"conv1d(x[:, :, 0], w[:, :2, 0], groups=2)", "f16[N, 6, 7]"},
          {"group_norm(x, num_groups=2)", "f16[N, 4, 8, 9]"},
          {"adaptive_avg_pool2d(q, output_size=(1, 2)), adaptive_max_pool2d(q, 2)",
           "f32[6, 4, 1, 2], i8[6, 4, 2, 2]"},
      });
}

TEST_CASE("a mistake in a convolution is named") {
  check_errors(kImageAndFilters,
               {
                   {"conv2d(x[0, 0], w)", "it takes [N, C, H, W] or [C, H, W]"},
                   {"conv1d(x, w)", "it takes [N, C, L] or [C, L]"},
                   {"conv2d(x[:, :3], w)", "the input has 3 channels, and the weight needs 4"},
                   {"conv2d(x, w, groups=2)", "the weight needs 8 for 2 groups"},
                   {"conv2d(x, w[:, :1], groups=4)", "6 filters do not make 4 groups"},
                   {"conv2d(x, w, groups=0)", "groups must be positive"},
                   {"conv2d(x, w, stride=(1, 0))", "stride and dilation must be positive"},
                   {"conv2d(x, w, padding=-1)", "padding can't be negative"},
                   {"conv2d(x, w, padding='full')", "same"},
                   {"conv2d(x, w, padding='same', stride=2)", "needs a stride of 1"},
                   {"conv2d(x, w, dilation=4)", "spans 9 does not fit in a padded size of 8"},
                   {"conv2d(x, w[:, :, :0])", "a filter can't be empty"},
                   {"conv2d(x, w, b[:5])", "one value for each of the 6 filters"},
                   {"conv2d(q, q, b)", "takes only an integer bias"},
                   {"conv1d(x[0], w[:, :, 0], stride=(1, 1))", "stride must be one integer"},
                   {"group_norm(x, 3)", "4 channels do not make 3 groups"},
                   {"group_norm(x, 0)", "num_groups must be positive"},
                   {"adaptive_avg_pool2d(x, 0)", "output_size must be positive"},
                   {"adaptive_max_pool2d(x[:, :, :0], 1)", "axis 2 is empty"},
               });
}

}  // namespace
}  // namespace kiln::test
