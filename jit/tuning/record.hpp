// Tuning results on disk, as a JSON file each. Every later release must find and read these files.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace kiln::detail {

/// What a result holds for. A change in any field makes another file.
struct TuningSubject {
  std::string card;
  std::string compiler;
  std::string default_source;  ///< A hash of what is generated without tuning.
};

struct TuningRecord {
  struct Choice {
    std::string problem;  ///< For people.
    std::string winner;
  };

  TuningSubject subject;
  std::string function;  ///< For people.
  std::vector<Choice> choices;
  std::string winner_source;  ///< A hash of what the winners generated when they were checked.
  /// What a bundle must plan for if this is to apply. A file may lack both.
  std::string target;
  int processors = 0;
};

/// Throws a std::exception unless `text` is the contents of such a file.
TuningRecord parse_tuning_record(const std::string& text);

class TuningStore {
 public:
  /// In `KILN_TUNING_DIR`, else in `tuning` under the cache's folder, apart from its entries.
  static TuningStore from_environment();

  /// False until something is first tuned. It costs one system call.
  bool exists() const;

  /// Makes the folder. Throws, saying why, if results can't be written there.
  void require_writable() const;

  std::string path_of(const TuningSubject& subject) const;

  /// Nothing if there is no such file. One that can't be understood also costs a warning.
  std::optional<TuningRecord> read(const TuningSubject& subject) const;

  /// Whole or not at all. Throws if it fails.
  void write(const TuningRecord& record) const;

 private:
  explicit TuningStore(std::string folder) : folder_(std::move(folder)) {}

  std::string folder_;  ///< Empty if the environment names none.
};

}  // namespace kiln::detail
