// A fuzz target for each parser that Kiln has of its own.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::fuzz {

using Inputs = std::vector<std::string>;

struct FuzzTarget {
  std::string_view name;
  /// Throws an Error if the parser refuses `input`. Any other way of failing is a bug.
  void (*parse)(std::string_view input);
  /// Small inputs that it accepts.
  Inputs (*seeds)();
  /// Only Kiln writes such a checksum, so it rightly blames itself for some of what is under one.
  bool forges_checksum = false;
};

extern const FuzzTarget kText;
extern const FuzzTarget kNpy;
extern const FuzzTarget kSafetensors;
extern const FuzzTarget kBundle;
extern const FuzzTarget kCacheEntry;
extern const FuzzTarget kCodeObject;
extern const FuzzTarget kService;
extern const FuzzTarget kRecord;

std::span<const FuzzTarget* const> all_targets();

/// False if the input is refused. Throws whatever shows a bug, as an ErrorKind::internal does.
bool accepts(const FuzzTarget& target, std::string_view input);

/// Keeps this process from compilers, servers and the user's cache, and silences its warnings.
void isolate_process();

}  // namespace kiln::fuzz
