#include "jit/tuning/record.hpp"

#include <unistd.h>
#include <nlohmann/json.hpp>

#include <array>
#include <cerrno>
#include <system_error>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/json.hpp"
#include "base/log.hpp"
#include "cache/key.hpp"
#include "kiln/options.hpp"

namespace kiln::detail {
namespace {

constexpr int kRecordVersion = 1;
constexpr std::size_t kMaxRecordBytes = std::size_t{16} << 20;

std::string print_record(const TuningRecord& record) {
  nlohmann::json json = {{"version", kRecordVersion},
                         {"card", record.subject.card},
                         {"compiler", record.subject.compiler},
                         {"default_source", record.subject.default_source},
                         {"function", record.function},
                         {"choices", nlohmann::json::array()},
                         {"winner_source", record.winner_source},
                         {"target", record.target},
                         {"processors", record.processors}};
  for (const TuningRecord::Choice& choice : record.choices) {
    json["choices"].push_back({{"problem", choice.problem}, {"winner", choice.winner}});
  }
  return json.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + '\n';
}

}  // namespace

// Keys that it does not know are passed over, so a later release may add some to this version.
TuningRecord parse_tuning_record(const std::string& text) {
  const auto json = nlohmann::json::parse(text);
  const int version = whole_number<int>(json.at("version"));
  if (version != kRecordVersion) {
    fail(ErrorKind::io, "it is of version {}, and this release reads version {}", version,
         kRecordVersion);
  }
  TuningRecord record = {
      .subject = {.card = json.at("card"),
                  .compiler = json.at("compiler"),
                  .default_source = json.at("default_source")},
      .function = json.at("function"),
      .winner_source = json.at("winner_source"),
      .target = json.value("target", ""),
      .processors = json.contains("processors") ? whole_number<int>(json.at("processors")) : 0};
  for (const nlohmann::json& choice : json.at("choices")) {
    record.choices.push_back({.problem = choice.at("problem"), .winner = choice.at("winner")});
  }
  return record;
}

TuningStore TuningStore::from_environment() {
  return TuningStore(*options().tuning_dir);
}

bool TuningStore::exists() const {
  return access(folder_.c_str(), F_OK) == 0;
}

void TuningStore::require_writable() const {
  if (folder_.empty()) {
    fail(ErrorKind::io,
         "there is nowhere to store tuning results: none of KILN_TUNING_DIR, KILN_CACHE_DIR, "
         "XDG_CACHE_HOME and HOME is set");
  }
  make_folders(folder_, 0700);
  if (access((folder_ + "/").c_str(), W_OK) != 0) {
    fail(ErrorKind::io, "{}: can't store tuning results there: {}", folder_,
         std::generic_category().message(errno));
  }
}

std::string TuningStore::path_of(const TuningSubject& subject) const {
  const std::array<std::string_view, 3> parts = {subject.card, subject.compiler,
                                                 subject.default_source};
  return fmt::format("{}/{}.json", folder_, cache::Key::of(parts).hex());
}

std::optional<TuningRecord> TuningStore::read(const TuningSubject& subject) const {
  const std::string path = path_of(subject);
  if (folder_.empty() || access(path.c_str(), F_OK) != 0) {
    return std::nullopt;
  }
  try {
    return parse_tuning_record(read_file(path, kMaxRecordBytes));
  } catch (const std::exception& error) {
    logging::warn_once(path, "ignoring the tuning result {}: {}", path, error.what());
    return std::nullopt;
  }
}

void TuningStore::write(const TuningRecord& record) const {
  require_writable();
  write_file(path_of(record.subject), print_record(record));
}

}  // namespace kiln::detail
