#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "jit/bundle/bundled_program.hpp"
#include "kiln/bundle.hpp"

namespace kiln::detail {

/// What is behind a Bundle.
class BundleState {
 public:
  BundleState(std::string bytes, std::string name);

  static BundleState& of(const Bundle& bundle) { return *bundle.state_; }

  const bundle::ContentsReader& contents() const { return *contents_; }

  /// As Bundle::function finds it. Its graph is only a signature.
  Program program(std::string_view name) const;

  /// The one that was compiled from `source`. Throws, saying what differs, if there is none.
  Program program_like(const Program& source, bool fast_math) const;

  Function function(std::string_view name, const JitOptions& options);
  Kernel kernel(std::string_view name);
  void install() const;

 private:
  const bundle::StoredFunction& find(std::string_view name) const;

  std::shared_ptr<const bundle::ContentsReader> contents_;
  std::mutex mutex_;
  /// Those with default options, so that looking one up for each call loses none of its variants.
  std::map<std::string, Function, std::less<>> functions_;
  std::map<std::string, Kernel> kernels_;
};

}  // namespace kiln::detail
