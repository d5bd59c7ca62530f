// A checksum shows only that a bundle is as it was written. These check every index and count in
// it, before anything uses one, and throw Unreadable.
#pragma once

#include "jit/bundle/contents.hpp"

namespace kiln::bundle {

void validate(const StoredFunction& function);
void validate(const StoredImage& image);
void validate(const Family& family, const StoredFunction& function);
void validate(const StoredPlan& stored, const Family& family, const StoredFunction& function);

}  // namespace kiln::bundle
