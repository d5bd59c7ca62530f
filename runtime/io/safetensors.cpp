#include "runtime/io/safetensors.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <set>
#include <tuple>

#include "base/arithmetic.hpp"
#include "base/dtype.hpp"
#include "base/json.hpp"
#include "base/shape.hpp"

namespace kiln::io {
namespace {

using nlohmann::json;
using Entry = SafetensorsFile::Entry;

constexpr int kLengthBytes = 8;
constexpr std::uint64_t kMaxJsonBytes = 100'000'000;  // The format's own limit.
constexpr int kMaxDepth = 8;
constexpr const char* kMetadataKey = "__metadata__";

/// This metadata key, followed by the name of a U8 tensor, gives the shape of the i4 packed in it.
constexpr std::string_view kPackedPrefix = "kiln.i4.v1:";

/// In the order of DType.
constexpr std::array<std::string_view, kDTypeCount> kDTypeNames = {
    "BOOL", "I8",  "I16",  "I32", "I64", "U8",      "U16",     "U32",
    "U64",  "F16", "BF16", "F32", "F64", "F8_E4M3", "F8_E5M2", "U8"};

std::optional<DType> find_dtype(std::string_view name) {
  const auto* const found = std::ranges::find(kDTypeNames, name);
  if (found == kDTypeNames.end()) {
    return std::nullopt;
  }
  return static_cast<DType>(found - kDTypeNames.begin());
}

std::string packed_key(const std::string& name) {
  return std::string(kPackedPrefix) + name;
}

/// Refuses deep nesting and repeated keys, both of which the parser would let through. The parser's
/// own callback is not used for this because it takes quadratic time in the number of tensors.
class StructureCheck final : public JsonStructureVisitor {
 public:
  explicit StructureCheck(const DataFile& file) : file_(file) {}

  bool key(std::string& key) override {
    if (!keys_.back().insert(key).second) {
      file_.refuse("the header gives '{}' twice", excerpt(key));
    }
    return true;
  }

  bool parse_error(std::size_t position, const std::string& token,
                   const json::exception& /*error*/) override {
    file_.refuse("the header is damaged: expected JSON, but found '{}' near its byte {}",
                 excerpt(token), position);
  }

 private:
  bool enter() override {
    if (keys_.size() == kMaxDepth) {
      file_.refuse("the header nests more than {} levels deep", kMaxDepth);
    }
    keys_.emplace_back();
    return true;
  }

  bool leave() override {
    keys_.pop_back();
    return true;
  }

  const DataFile& file_;
  std::vector<std::set<std::string>> keys_;
};

json parse_json(const DataFile& file, const std::string& text) {
  StructureCheck check(file);
  json::sax_parse(text, &check);
  return json::parse(text);
}

std::optional<Shape> sizes_of(const json& list) {
  if (!list.is_array()) {
    return std::nullopt;
  }
  Shape sizes;
  for (const json& size : list) {
    if (!size.is_number_unsigned() || size.get<std::int64_t>() < 0) {
      return std::nullopt;
    }
    sizes.push_back(size.get<std::int64_t>());
  }
  return sizes;
}

Entry parse_entry(const DataFile& file, const std::string& name, const json& fields) {
  const auto field = [&](const char* key) { return fields.contains(key) ? fields[key] : json(); };
  const json dtype = field("dtype");
  const std::optional<Shape> shape = sizes_of(field("shape"));
  const std::optional<Shape> offsets = sizes_of(field("data_offsets"));
  if (!dtype.is_string() || !shape || !offsets || offsets->size() != 2 ||
      offsets->front() > offsets->back()) {
    file.refuse(
        "expected '{}' to have a dtype, a shape and two ascending data_offsets, but found {}",
        excerpt(name), excerpt(fields.dump()));
  }
  Entry entry = {
      .dtype = dtype, .shape = *shape, .begin = offsets->front(), .end = offsets->back()};
  if (const std::optional<DType> known = find_dtype(entry.dtype)) {
    const std::int64_t bytes = file.tensor_bytes(*known, entry.shape);
    if (bytes != entry.end - entry.begin) {
      file.refuse("expected '{}', {}, to have {} bytes, but its offsets span {}", excerpt(name),
                  type_text(*known, entry.shape), bytes, entry.end - entry.begin);
    }
  }
  return entry;
}

NamedTensors::Metadata parse_metadata(const DataFile& file, const json& fields) {
  if (fields.is_null()) {
    return {};
  }
  const auto is_string = [](const json& value) { return value.is_string(); };
  if (!fields.is_object() || !std::all_of(fields.begin(), fields.end(), is_string)) {
    file.refuse("expected {} to map names to strings, but found {}", kMetadataKey,
                excerpt(fields.dump()));
  }
  return fields;
}

/// The shape of the U8 tensor that holds an i4 one: rows stay rows where they fill whole bytes.
Shape packed_shape(Shape shape) {
  if (shape.empty() || shape.back() % 2 != 0) {
    return {storage_bytes(i4, element_count(shape))};
  }
  shape.back() /= 2;
  return shape;
}

std::string header_text(const json& header) {
  std::string text;
  try {
    text = header.dump();
  } catch (const json::type_error&) {
    fail(ErrorKind::argument, "names and metadata in a .safetensors file must be valid UTF-8");
  }
  const std::int64_t length = round_up(std::ssize(text), kLengthBytes);
  text.resize(length, ' ');
  return std::string(reinterpret_cast<const char*>(&length), kLengthBytes) + text;
}

}  // namespace

SafetensorsFile::SafetensorsFile(const std::filesystem::path& path) : file_(path) {
  read_header();
}

SafetensorsFile::SafetensorsFile(std::string name, std::string contents)
    : file_(std::move(name), std::move(contents)) {
  read_header();
}

void SafetensorsFile::read_header() {
  const std::uint64_t length = file_.read_number(0, kLengthBytes, "header length");
  if (file_.read(kLengthBytes, 1, "header") != "{") {
    file_.refuse_format(".safetensors");
  }
  if (length > kMaxJsonBytes) {
    file_.refuse("the header claims {} bytes, and the limit is {}", length, kMaxJsonBytes);
  }
  data_offset_ = kLengthBytes + static_cast<std::int64_t>(length);
  const json header =
      parse_json(file_, file_.read(kLengthBytes, data_offset_ - kLengthBytes, "header"));
  for (const auto& [name, fields] : header.items()) {
    if (name == kMetadataKey) {
      metadata_ = parse_metadata(file_, fields);
    } else {
      entries_.emplace(name, parse_entry(file_, name, fields));
    }
  }
  check_extents();
}

/// The format has the tensors cover the data exactly, with no overlap and no gap.
void SafetensorsFile::check_extents() const {
  std::set<std::tuple<std::int64_t, std::int64_t, std::string_view>> extents;
  for (const auto& [name, entry] : entries_) {
    extents.emplace(entry.begin, entry.end, name);
  }
  std::int64_t covered = 0;
  for (const auto& [begin, end, name] : extents) {
    if (begin != covered) {
      file_.refuse("expected '{}' to start at offset {}, but it starts at {}, {}", excerpt(name),
                   covered, begin, begin < covered ? "overlapping another" : "after a gap");
    }
    covered = end;
  }
  const std::int64_t present = file_.size() - data_offset_;
  if (present != covered) {
    file_.refuse("the file is {}: expected {} bytes of tensors, but found {}",
                 present < covered ? "cut short" : "too long", covered, present);
  }
}

NamedTensors::Metadata SafetensorsFile::metadata() const {
  NamedTensors::Metadata result = metadata_;
  std::erase_if(result, [](const auto& item) { return item.first.starts_with(kPackedPrefix); });
  return result;
}

Array SafetensorsFile::read(const std::string& name) const {
  const Entry& entry = entries_.at(name);
  const std::optional<DType> dtype = find_dtype(entry.dtype);
  if (!dtype) {
    file_.refuse("'{}' has dtype {}, which Kiln lacks", excerpt(name), excerpt(entry.dtype));
  }
  Array array = {.dtype = *dtype,
                 .shape = entry.shape,
                 .bytes = file_.read(data_offset_ + entry.begin, entry.end - entry.begin, "data")};
  if (const auto packed = metadata_.find(packed_key(name)); packed != metadata_.end()) {
    const std::optional<Shape> shape = sizes_of(parse_json(file_, packed->second));
    if (*dtype != u8 || !shape || file_.tensor_bytes(i4, *shape) != std::ssize(array.bytes)) {
      file_.refuse("the metadata says that '{}' packs i4{}, but it is {}", excerpt(name),
                   excerpt(packed->second), type_text(*dtype, entry.shape));
    }
    array.dtype = i4;
    array.shape = *shape;
  }
  return array;
}

std::string encode_safetensors(const NamedTensors& tensors) {
  json header = json::object();
  for (const auto& [key, value] : tensors.metadata()) {
    if (key.starts_with(kPackedPrefix)) {
      fail(ErrorKind::argument, "metadata keys that start with '{}' are Kiln's own", kPackedPrefix);
    }
    header[kMetadataKey][key] = value;
  }
  if (tensors.contains(kMetadataKey)) {
    fail(ErrorKind::argument, "a .safetensors file can't hold a tensor named {}", kMetadataKey);
  }

  // The widest elements go first, which keeps every tensor aligned for readers that map the file.
  std::multimap<int, const std::string*, std::greater<>> names_by_width;
  for (const auto& [name, tensor] : tensors) {
    names_by_width.emplace(dtype_bytes(tensor.dtype()), &name);
  }
  std::string data;
  for (const auto& [width, name] : names_by_width) {
    Array array = Array::of(tensors[*name]);
    if (array.dtype == i4) {
      header[kMetadataKey][packed_key(*name)] = json(array.shape).dump();
      array.shape = packed_shape(array.shape);
    }
    header[*name] = {{"dtype", kDTypeNames.at(static_cast<std::size_t>(array.dtype))},
                     {"shape", array.shape},
                     {"data_offsets", {data.size(), data.size() + array.bytes.size()}}};
    data += array.bytes;
  }
  return header_text(header) + data;
}

}  // namespace kiln::io
