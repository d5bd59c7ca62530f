#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "base/plan.hpp"
#include "ir/index.hpp"

namespace kiln::codegen {

/// The symbols of one plan, and their values in the call that it is made for.
class Symbols {
 public:
  /// Does nothing if the name is declared already.
  void declare(plan::Symbol symbol, std::int64_t example);

  /// A new symbol that the host computes as `value`. Kernels take it as a parameter even if it is a
  /// constant, so that plans which differ only in it share a binary.
  ir::Index hide(const ir::Index& value, ir::Range range);

  Formula formula(const ir::Index& uniform) const;
  std::int64_t example(const ir::Index& uniform) const;

  /// `uniform` in terms of the declared symbols alone.
  ir::Index revealed(const ir::Index& uniform) const;

  const std::vector<plan::Symbol>& declared() const { return declared_; }

 private:
  void append(const ir::Index& index, Formula& formula) const;
  void append(const ir::Atom& atom, Formula& formula) const;

  std::vector<plan::Symbol> declared_;
  std::vector<std::int64_t> examples_;
  std::unordered_map<std::string, int> numbers_;
  std::unordered_map<std::string, ir::Index> hidden_;
};

}  // namespace kiln::codegen
