// The whole C++ API.
#pragma once

#include "kiln/attention.hpp"
#include "kiln/blas.hpp"
#include "kiln/bundle.hpp"
#include "kiln/checks.hpp"
#include "kiln/device.hpp"
#include "kiln/dtype.hpp"
#include "kiln/error.hpp"
#include "kiln/expr.hpp"
#include "kiln/io.hpp"
#include "kiln/jit.hpp"
#include "kiln/ops.hpp"
#include "kiln/options.hpp"
#include "kiln/precompile.hpp"
#include "kiln/tensor.hpp"
#include "kiln/tune.hpp"
