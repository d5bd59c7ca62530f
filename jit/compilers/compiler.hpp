#pragma once

#include <string>
#include <vector>

#include "base/target.hpp"
#include "runtime/device.hpp"

namespace kiln::detail {

struct SourceFile {
  std::string name;
  std::string text;
};

/// What a user's source brings that generated source does not. It is in no cache key: the source
/// starts with a hash of it instead.
struct UserSource {
  std::vector<SourceFile> headers;
  std::vector<std::string> toolkit_folders;
  std::vector<std::string> variables;  ///< Those whose symbols are wanted.
  bool has_launch_bounds = false;
};

struct CompileJob {
  const Target& target;
  const std::string& source;
  const std::string& entry;
  bool fast_math = false;
  /// If set, `entry` is a C++ name such as "scale<float>", or is empty, and the binary has symbols.
  const UserSource* user = nullptr;
};

/// A job's headers, as NVRTC and hipRTC take them.
struct HeaderTable {
  explicit HeaderTable(const CompileJob& job);

  int count() const { return static_cast<int>(names.size()); }

  std::vector<const char*> names;
  std::vector<const char*> texts;
};

/// The entry and the variables of a user's source, as C++ names.
std::vector<std::string> wanted_names(const CompileJob& job);

/// Their symbols travel through the cache as comments at the end of `binary.portable`.
void note_symbol(runtime::Binary& binary, std::string_view symbol);
std::vector<std::string> take_symbols(runtime::Binary& binary);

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

  /// Where the vendor's headers are, if they are installed.
  virtual std::vector<std::string> toolkit_folders() { return {}; }
};

/// Each loads its library on first use, and throws, saying what is missing, if it can't.
Compiler& nvrtc_compiler();
Compiler& hiprtc_compiler();
Compiler& emulator_compiler();
Compiler& llvm_compiler();

Compiler& compiler_for(const Target& target);

}  // namespace kiln::detail
