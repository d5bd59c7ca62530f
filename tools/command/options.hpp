#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "kiln/checks.hpp"
#include "tools/service/settings.hpp"

namespace kiln::command {

/// What a command line asks for. Each subcommand reads the fields that it has flags for.
struct Options {
  std::string program;  ///< FILE[:FUNC]
  std::map<std::string, std::int64_t> dimensions;
  bool fast_math = false;
  Checks checks;
  bool json = false;

  std::map<std::string, std::string> values;  ///< A file or a number, by parameter.
  std::vector<std::string> input_files;
  bool random = false;
  std::uint64_t seed = 0;
  std::optional<std::string> device;

  std::vector<std::string> outputs;
  bool check = false;

  std::optional<int> candidates;

  std::optional<std::string> bundle;

  struct Compile {
    std::vector<std::string> files;
    std::vector<std::string> targets;
    std::map<std::string, std::pair<std::int64_t, std::int64_t>> ranges;
    std::vector<std::pair<int, int>> in_place;  ///< A result and its argument.
    std::string output;
    std::vector<std::string> variables;
  } compile;

  struct Profile {
    int calls = 10;
    std::string trace;
    std::string html;
  } profile;

  // For a kernel's source.
  std::vector<std::string> defines;  ///< NAME or NAME=VALUE.
  std::vector<std::string> include_folders;

  std::string target = "cpu";
  std::string stage = "plan";

  std::string cache_action;
  std::optional<std::uint64_t> cache_size;

  service::Settings service;
};

}  // namespace kiln::command
