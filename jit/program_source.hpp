#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "jit/program.hpp"

namespace kiln::detail {

/// Where a function's programs come from.
class ProgramSource {
 public:
  virtual ~ProgramSource() = default;

  /// The program for a call. Throws unless the arguments fit it.
  virtual std::shared_ptr<const Program> program_for(std::span<const Argument> arguments) = 0;

  /// The program, if one serves every call.
  virtual std::shared_ptr<const Program> declared() const { return nullptr; }

  /// Whether a number's own dtype chooses the program, rather than being converted for it.
  virtual bool specialises_on_numbers() const = 0;
};

/// One graph, for every call.
std::unique_ptr<ProgramSource> declared_source(Program program);

/// A lambda, traced once for each signature.
std::unique_ptr<ProgramSource> traced_source(TracedBody body, std::optional<int> arity,
                                             std::vector<JitOptions::Dynamic> dynamic);

}  // namespace kiln::detail
