// Shared libraries that are loaded on first use.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {

/// A loaded library. It is never unloaded, so its symbols stay valid for good.
class Library {
 public:
  /// Each of `names` in the first of `folders`, then in the second, and so on. An empty folder
  /// stands for the loader's own search path.
  static std::vector<std::string> candidates(std::span<const std::string> names,
                                             std::span<const std::string> folders);

  /// Loads the first of `candidates` that will load. If none does, throws ErrorKind::unavailable
  /// with the reason for each. `what` names the library in messages, as in "the CUDA driver".
  static Library open(std::string_view what, std::span<const std::string> candidates);

  /// Loads `file`, a part of Kiln itself that was built or installed with this code.
  static Library open_part(std::string_view what, const std::string& file);

  /// Null if the library has no such symbol.
  template <class Symbol>
  Symbol* find(const char* name) const {
    return reinterpret_cast<Symbol*>(find_address(name));
  }

  /// Throws ErrorKind::unavailable if the library has no such symbol.
  template <class Symbol>
  Symbol* get(const char* name) const {
    return reinterpret_cast<Symbol*>(get_address(name));
  }

  /// `get`, with the type taken from the pointer that it sets.
  template <class Symbol>
  void bind(Symbol*& pointer, const char* name) const {
    pointer = get<Symbol>(name);
  }

  /// The file that was loaded.
  std::string path() const;

  /// The `file_identity` of that file.
  std::string identity() const;

 private:
  Library(std::string_view what, void* handle) : what_(what), handle_(handle) {}

  void* find_address(const char* name) const;
  void* get_address(const char* name) const;

  std::string what_;
  void* handle_;
};

/// Tells one build of a program or library from another, in microseconds and with no path: its GNU
/// build ID, else its size and a hash of bytes sampled all through it. Throws if it can't be read.
std::string file_identity(const std::string& path);

/// The folder of the library or program that holds this code.
std::string own_folder();

}  // namespace kiln
