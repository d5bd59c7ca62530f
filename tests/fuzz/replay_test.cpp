// Keeps the fuzz targets working, in a build that has no fuzzer.
#include <doctest/doctest.h>

#include <random>
#include <string>

#include "tests/fuzz/targets.hpp"
#include "tests/fuzz/word_mutator.hpp"

namespace kiln::fuzz {

TEST_CASE("each target accepts its seeds, and accepts or refuses what is made of them") {
  isolate_process();
  for (const FuzzTarget* target : all_targets()) {
    INFO(std::string(target->name));
    const Inputs seeds = target->seeds();
    REQUIRE(!seeds.empty());
    for (const std::string& seed : seeds) {
      INFO(seed);
      CHECK_NOTHROW(target->parse(seed));
    }
    const WordMutator mutator(seeds);
    std::minstd_rand random;
    int refused = 0;
    for (int count = 0; count < 200; ++count) {
      std::string input = mutator.mutate(seeds[random() % seeds.size()], random);
      INFO(input);
      CHECK_NOTHROW(refused += accepts(*target, input) ? 0 : 1);
    }
    CHECK(refused > 0);
  }
}

}  // namespace kiln::fuzz
