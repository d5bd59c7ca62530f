#pragma once

#include <random>
#include <string>
#include <vector>

#include "tests/fuzz/targets.hpp"

namespace kiln::fuzz {

/// Changes one word of an input: a number to an extreme one, and a name to another of the seeds'.
/// Unlike a change of bytes, that mostly leaves text well-formed, so it gets past the first checks.
class WordMutator {
 public:
  explicit WordMutator(const Inputs& seeds);

  std::string mutate(std::string input, std::minstd_rand& random) const;

 private:
  std::vector<std::string> names_;
};

}  // namespace kiln::fuzz
