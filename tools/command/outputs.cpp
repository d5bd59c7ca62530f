#include "tools/command/outputs.hpp"

#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <list>

#include "base/files.hpp"
#include "runtime/io/npy.hpp"
#include "runtime/io/safetensors.hpp"

namespace kiln::command {
namespace {

namespace fs = std::filesystem;

bool has_extension(std::string_view path, std::string_view extension) {
  const auto lower = [](unsigned char c) { return std::tolower(c); };
  return path.size() >= extension.size() &&
         std::ranges::equal(path.substr(path.size() - extension.size()), extension, {}, lower);
}

/// A file that is complete under a temporary name, and is removed unless it is published.
class StagedFile {
 public:
  StagedFile(const std::string& path, fs::path target, std::string_view contents)
      : target_(std::move(target)),
        temporary_(target_.parent_path() / fmt::format(".kiln-{}-{}.tmp", getpid(), count_++)) {
    try {
      write_file(temporary_, contents);
    } catch (const Error& error) {
      // The message starts with the temporary name, which would mean nothing to the user.
      fail(error.kind(), "{}{}", path, std::string_view(error.what()).substr(temporary_.size()));
    }
  }

  StagedFile(const StagedFile&) = delete;
  StagedFile& operator=(const StagedFile&) = delete;
  ~StagedFile() { unlink(temporary_.c_str()); }

  const fs::path& target() const { return target_; }

  void publish() const {
    std::error_code ignored;
    if (const fs::file_status old = fs::status(target_, ignored); fs::exists(old)) {
      fs::permissions(temporary_, old.permissions(), ignored);
    }
    fs::rename(temporary_, target_);
  }

 private:
  static inline int count_ = 0;

  fs::path target_;
  std::string temporary_;
};

/// Where `path` leads, which is a regular file or nothing yet.
fs::path target_of(const std::string& path) {
  std::error_code error;
  const fs::path target = fs::weakly_canonical(fs::absolute(path), error);
  if (error) {
    fail(ErrorKind::io, "{}: can't write: {}", path, error.message());
  }
  if (fs::exists(target) && !fs::is_regular_file(target)) {
    fail(ErrorKind::io, "{}: can't write: it is not a regular file", path);
  }
  return target;
}

void write_npy_files(std::span<const std::string> paths, std::span<const Tensor> results) {
  std::list<StagedFile> files;
  for (std::size_t i = 0; i < paths.size(); ++i) {
    const fs::path target = target_of(paths[i]);
    if (std::ranges::find(files, target, &StagedFile::target) != files.end()) {
      fail(ErrorKind::argument, "{}: two results would be written to this one file", paths[i]);
    }
    files.emplace_back(paths[i], target, io::encode_npy(io::Array::of(results[i])));
  }
  for (const StagedFile& file : files) {
    file.publish();
  }
}

}  // namespace

bool is_npy(std::string_view path) {
  return has_extension(path, ".npy");
}

bool is_safetensors(std::string_view path) {
  return has_extension(path, ".safetensors");
}

std::string result_name(std::size_t number) {
  return fmt::format("out{}", number);
}

void check_output_count(std::span<const std::string> paths, std::size_t results) {
  if (!paths.empty() && !is_safetensors(paths.front()) && paths.size() != results) {
    fail(ErrorKind::argument,
         "the program has {} result{}, but -o names {} file{}; give one -o X.npy for each "
         "result, or one -o X.safetensors for all",
         results, results == 1 ? "" : "s", paths.size(), paths.size() == 1 ? "" : "s");
  }
}

void write_outputs(std::span<const std::string> paths, std::span<const Tensor> results) {
  if (paths.size() > 1) {
    write_npy_files(paths, results);
  } else if (is_npy(paths.front())) {
    save_npy(paths.front(), results.front());
  } else {
    NamedTensors tensors;
    for (std::size_t i = 0; i < results.size(); ++i) {
      tensors.set(result_name(i), results[i]);
    }
    save(paths.front(), tensors);
  }
}

}  // namespace kiln::command
