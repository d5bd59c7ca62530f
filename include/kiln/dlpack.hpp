// Exchanging tensors with other libraries, with no copy. DLPack's own header defines the structs.
// Nothing here waits: order the two sides' streams, or give both the same one.
#pragma once

#include "kiln/export.h"
#include "kiln/tensor.hpp"

// NOLINTBEGIN(readability-identifier-naming): the names are DLPack's.
struct DLManagedTensor;
struct DLManagedTensorVersioned;
// NOLINTEND(readability-identifier-naming)

namespace kiln {

/// The memory stays valid until the receiver calls the struct's deleter, which it must do once.
KILN_API DLManagedTensorVersioned* to_dlpack(const Tensor& tensor);

/// For a receiver older than DLPack 1.0. That struct can't describe a read-only tensor.
KILN_API DLManagedTensor* to_legacy_dlpack(const Tensor& tensor);

/// Takes `managed` over, and calls its deleter when the tensor and its views have gone.
/// If it throws, `managed` is still the caller's.
KILN_API Tensor from_dlpack(DLManagedTensorVersioned* managed);
KILN_API Tensor from_dlpack(DLManagedTensor* managed);

}  // namespace kiln
