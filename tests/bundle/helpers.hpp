#pragma once

#include <doctest/doctest.h>

#include <algorithm>
#include <cstring>
#include <string>
#include <vector>

#include "ir/interpreter/compare.hpp"
#include "jit/bundle/targets.hpp"
#include "kiln/kiln.hpp"
#include "ops/program_text.hpp"
#include "runtime/access.hpp"
#include "tests/support/failures.hpp"
#include "tests/support/program.hpp"

namespace kiln::test {

inline std::string own_target() {
  return bundle::stored_name(runtime::Access::of(device_under_test()).target());
}

inline Bundle bundle_of(const std::string& text, BundleOptions options = {}) {
  options.targets = {own_target()};
  return Bundle::from_bytes(compile_bundle({{text}}, options), "test.kpack");
}

inline Tensor random_tensor(DType dtype, const Sizes& shape) {
  return upload(Random(shape.empty() ? 0 : shape.front()).array(dtype, shape));
}

template <class Element>
std::vector<Element> elements(const Tensor& tensor) {
  std::vector<Element> values(tensor.size());
  std::memcpy(values.data(), tensor.to_bytes().data(), values.size() * sizeof(Element));
  return values;
}

/// Runs `function` into poisoned results, and holds them against the interpreter's for `graph`.
inline void check_call(const Function& function, const ir::Graph& graph, const Arrays& inputs,
                       Arrangement arrangement = Arrangement::dense, bool by_value = true) {
  std::vector<Argument> arguments;
  Arrays seen;
  for (const HostArray& input : inputs) {
    const GuardedTensor tensor(input, input.shape.empty() ? Arrangement::dense : arrangement);
    seen.push_back(tensor.initial_values());
    arguments.push_back(by_value && input.shape.empty() ? Argument(input.get(0).to_double())
                                                        : Argument(tensor.tensor()));
  }
  std::vector<GuardedTensor> guarded;
  std::vector<Tensor> results;
  for (const TensorType& type : function.result_types(arguments)) {
    guarded.push_back(GuardedTensor::poisoned(
        type.dtype, type.shape,
        arrangement == Arrangement::misaligned ? arrangement : Arrangement::dense));
    results.push_back(guarded.back().tensor());
  }
  function.run(device_under_test().default_stream(), arguments, results);
  Arrays outputs;
  for (const GuardedTensor& result : guarded) {
    outputs.push_back(download(result.tensor()));
    CHECK(result.guards_are_intact());
  }
  for (const ir::Comparison& comparison :
       ir::compare_with_interpreter(graph, seen, outputs, false)) {
    CHECK_MESSAGE(comparison.agrees, comparison.report);
  }
}

/// While it lives, nothing can be compiled, and the disk has nothing.
struct NoCompiler {
  EmptyCache cache;
  ScopedVariable forbidden{"KILN_NO_COMPILE", "1"};
};

}  // namespace kiln::test
