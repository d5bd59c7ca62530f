#pragma once

#include <string>
#include <vector>

#include "base/target.hpp"
#include "runtime/device.hpp"

namespace kiln::detail {

struct CompileJob {
  const Target& target;
  const std::string& source;
  const std::string& entry;
  bool fast_math = false;
};

/// Turns generated source into a binary. Safe to call from many threads at once.
class Compiler {
 public:
  virtual ~Compiler() = default;

  /// Tells one build of the compiler from another, for cache keys. Holds no path; cheap to repeat.
  virtual const std::string& identity() = 0;

  /// The options that `compile` passes, for cache keys. They hold no path.
  virtual std::vector<std::string> options(const CompileJob& job) = 0;

  virtual runtime::Binary compile(const CompileJob& job) = 0;

  /// PTX, or AMD or CPU assembly.
  virtual std::string assembly(const CompileJob& job) = 0;
};

/// Each loads its library on first use, and throws, saying what is missing, if it can't.
Compiler& nvrtc_compiler();
Compiler& hiprtc_compiler();
Compiler& emulator_compiler();
Compiler& llvm_compiler();

Compiler& compiler_for(const Target& target);

}  // namespace kiln::detail
