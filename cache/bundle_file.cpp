#include "cache/bundle_file.hpp"

#include <zstd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "base/error.hpp"

namespace kiln::cache {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kBundleMagic = "KILNPACK";
constexpr std::size_t kBundleChecksumAt = 16;
constexpr std::size_t kBundleTableAt = kBundleChecksumAt + sizeof(Key::digest);
constexpr std::uint64_t kMaxPartBytes = std::uint64_t{1} << 30;
/// zstd spends at least 4 bytes on a block, which unpacks to at most 128 KiB.
constexpr std::uint64_t kBestRatio = 32768;
constexpr int kBundleCompression = 9;

template <class Number>
void append_number(std::string& bytes, Number number) {
  bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
}

template <class Number>
Number number_at(std::string_view bytes, std::size_t offset) {
  Number number = 0;
  std::memcpy(&number, &bytes[offset], sizeof number);
  return number;
}

Key bundle_checksum(std::string_view file) {
  return Key::of(std::array{file.substr(0, kBundleChecksumAt), file.substr(kBundleTableAt)});
}

std::string frame_of(std::string_view part) {
  if (part.size() > kMaxPartBytes) {
    fail(ErrorKind::argument, "a part of {} bytes is too large for a bundle", part.size());
  }
  std::string frame(ZSTD_compressBound(part.size()), '\0');
  const std::size_t size =
      ZSTD_compress(frame.data(), frame.size(), part.data(), part.size(), kBundleCompression);
  ensure(ZSTD_isError(size) == 0, "zstd failed to compress");
  return frame.substr(0, size);
}

}  // namespace

void check_is_not_bundle(std::string_view text, std::string_view name) {
  // A program may start with the same word, but has no zero byte.
  if (text.starts_with(kBundleMagic) && text.find('\0') != std::string_view::npos) {
    fail(ErrorKind::argument, "{}: this is a compiled bundle, but a program's source is needed",
         name);
  }
}

int BundleWriter::add(std::string_view part) {
  const auto [entry, is_new] = numbers_.try_emplace(Key::of(std::array{part}), frames_.size());
  if (is_new) {
    frames_.push_back(frame_of(part));
  }
  return entry->second;
}

std::string BundleWriter::finish(std::string_view index) && {
  frames_.push_back(frame_of(index));
  std::string file(kBundleMagic);
  append_number(file, kBundleVersion);
  append_number(file, static_cast<std::uint32_t>(frames_.size()));
  file.resize(kBundleTableAt);
  for (const std::string& frame : frames_) {
    append_number(file, std::uint64_t{frame.size()});
  }
  for (const std::string& frame : frames_) {
    file += frame;
  }
  const Key checksum = bundle_checksum(file);
  file.replace(kBundleChecksumAt, checksum.bytes().size(), checksum.bytes());
  return file;
}

BundleFile::BundleFile(std::string bytes, std::string name)
    : bytes_(std::move(bytes)), name_(std::move(name)) {
  const std::string_view file = bytes_;
  if (!kBundleMagic.starts_with(file.substr(0, kBundleMagic.size()))) {
    fail(ErrorKind::io, "{}: not a Kiln bundle, or a damaged one: it does not start with {}", name_,
         kBundleMagic);
  }
  if (file.size() < kBundleTableAt) {
    damaged("it is cut short");
  }
  const auto version = number_at<std::uint32_t>(file, kBundleMagic.size());
  const bool is_intact =
      bundle_checksum(file).bytes() == file.substr(kBundleChecksumAt, sizeof(Key::digest));
  if (version > kBundleVersion) {
    fail(ErrorKind::io,
         "{}: the bundle {}needs a newer Kiln: it is of version {}, and this reads {}", name_,
         is_intact ? "" : "is damaged, or ", version, kBundleVersion);
  }
  if (!is_intact || version == 0) {
    damaged("its checksum does not match");
  }
  const std::size_t count = number_at<std::uint32_t>(file, kBundleMagic.size() + sizeof version);
  if (count == 0 || count > (file.size() - kBundleTableAt) / sizeof(std::uint64_t)) {
    damaged("its table of parts does not fit it");
  }
  std::string_view rest = file.substr(kBundleTableAt + count * sizeof(std::uint64_t));
  for (std::size_t i = 0; i < count; ++i) {
    const auto length = number_at<std::uint64_t>(file, kBundleTableAt + i * sizeof(std::uint64_t));
    if (length > rest.size()) {
      damaged("a part runs past its end");
    }
    frames_.push_back(rest.substr(0, length));
    rest.remove_prefix(length);
  }
}

std::string BundleFile::part(int number) const {
  if (number < 0 || number >= std::ssize(frames_)) {
    damaged(fmt::format("it has no part {}", number));
  }
  const std::string_view frame = frames_[number];
  // The values for an unknown size and for an error are above the limit too.
  const std::uint64_t size = ZSTD_getFrameContentSize(frame.data(), frame.size());
  const bool is_possible = size <= std::min(kMaxPartBytes, frame.size() * kBestRatio);
  std::string part(is_possible ? size : 0, '\0');
  if (!is_possible ||
      ZSTD_decompress(part.data(), part.size(), frame.data(), frame.size()) != size) {
    damaged(fmt::format("part {} can't be unpacked", number));
  }
  return part;
}

void BundleFile::damaged(std::string_view why) const {
  fail(ErrorKind::io, "{}: the bundle is damaged: {}", name_, why);
}

}  // namespace kiln::cache
