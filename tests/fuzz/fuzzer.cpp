// kiln_fuzz --target=NAME [LIBFUZZER'S FLAGS] FOLDER: fuzzes, after adding the seeds to FOLDER.
// kiln_fuzz --target=NAME FILE...: runs those inputs again.
#include <fmt/core.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <random>
#include <span>
#include <string>

#include "base/files.hpp"
#include "tests/fuzz/targets.hpp"
#include "tests/fuzz/word_mutator.hpp"

namespace {

using namespace kiln::fuzz;

const FuzzTarget* chosen = nullptr;
std::optional<WordMutator> word_mutator;

const FuzzTarget& target_named_in(std::span<char*> words) {
  for (const FuzzTarget* target : all_targets()) {
    if (std::ranges::count(words, fmt::format("--target={}", target->name)) > 0) {
      return *target;
    }
  }
  fmt::print(stderr, "give --target=NAME, where NAME is one of these:\n");
  for (const FuzzTarget* target : all_targets()) {
    fmt::print("{}\n", target->name);
  }
  std::exit(2);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are libFuzzer's.
extern "C" {

std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t max_size);

// libFuzzer passes over a flag that starts with two dashes.
int LLVMFuzzerInitialize(int* count, char*** words) {
  const std::span<char*> given(*words, *count);
  isolate_process();
  chosen = &target_named_in(given);
  const Inputs seeds = chosen->seeds();
  word_mutator.emplace(seeds);
  if (std::filesystem::is_directory(given.back())) {
    for (std::size_t number = 0; number < seeds.size(); ++number) {
      kiln::write_file(fmt::format("{}/seed-{}", given.back(), number), seeds[number],
                       {.durable = false});
    }
  }
  return 0;
}

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  accepts(*chosen, {reinterpret_cast<const char*>(data), size});
  return 0;
}

std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t max_size,
                                    unsigned seed) {
  std::minstd_rand random(seed);
  if (random() % 2 == 0) {
    return LLVMFuzzerMutate(data, size, max_size);
  }
  char* const text = reinterpret_cast<char*>(data);
  return word_mutator->mutate({text, size}, random).copy(text, max_size);
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
