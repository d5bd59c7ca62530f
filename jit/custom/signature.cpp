#include "jit/custom/signature.hpp"

#include <fmt/format.h>

#include <array>
#include <charconv>
#include <cstring>

#include "base/dtype.hpp"
#include "base/error.hpp"
#include "base/limits.hpp"

namespace kiln {

std::string detail::KernelParameter::type_name() const {
  std::string element = element_bytes == 0 ? "void" : fmt::format("{}-byte struct", element_bytes);
  if (dtype) {
    const std::int64_t count = std::int64_t{element_bytes} * 8 / dtype_bits(*dtype);
    element = fmt::format("{}{}", dtype_name(*dtype), count > 1 ? fmt::format("x{}", count) : "");
  }
  const std::string qualified = writable ? element : "const " + element;
  switch (kind) {
    case Kind::number:
      return element;
    case Kind::pointer:
      return qualified + "*";
    case Kind::span:
      return fmt::format("Span<{}>", qualified);
    case Kind::view:
      return fmt::format("View<{}, {}>", qualified, rank);
    case Kind::vector:
      return fmt::format("Vector<{}>", element);
    case Kind::stack:
      return fmt::format("Stack<{}>", element);
    case Kind::queue:
      return fmt::format("Queue<{}>", element);
    case Kind::hash_set:
      return fmt::format("HashSet<{}>", element);
    case Kind::hash_map:
      return fmt::format("HashMap<{}, {}>", key_dtype ? dtype_name(*key_dtype) : "?", element);
    case Kind::record:
      break;
  }
  return fmt::format("{}-byte struct", bytes);
}

namespace custom {
namespace {

constexpr std::array<std::uint32_t, 4> kSignatureMark = {0x6e6c696b, 0x67697320, 0x9d2c5680,
                                                         0xefc60001};

/// kiln::detail::Parameter in prelude/signature.cuh.
struct CompiledParameter {
  std::int32_t kind;
  std::int32_t dtype;
  std::int32_t element_bytes;
  std::int32_t element_alignment;
  std::int32_t writable;
  std::int32_t rank;
  std::int32_t key_dtype;
  std::int32_t bytes;
  std::int32_t alignment;
};

/// The bytes in PTX's `kiln_signature[N] = {1, 2, ...};`, which leaves out trailing zeros.
std::string signature_in_ptx(std::string_view ptx) {
  std::string bytes;
  const std::size_t open = ptx.find('{', ptx.find(" kiln_signature["));
  for (std::size_t place = open; place < ptx.size() && ptx[place] != '}';) {
    place = std::min(ptx.find_first_of("0123456789", place), ptx.size());
    unsigned value = 0;
    place = std::from_chars(ptx.data() + place, ptx.data() + ptx.size(), value).ptr - ptx.data();
    bytes += static_cast<char>(value);
  }
  return bytes.append(sizeof(CompiledParameter), '\0');
}

template <class Plain>
Plain take_plain(std::string_view& bytes) {
  ensure(bytes.size() >= sizeof(Plain), "a kernel's signature is cut short");
  Plain value;
  bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
  bytes.remove_prefix(sizeof value);
  return value;
}

std::optional<DType> dtype_numbered(std::int32_t number) {
  ensure(number < kDTypeCount, "a kernel's signature has an unknown dtype");
  return number < 0 ? std::nullopt : std::optional(static_cast<DType>(number));
}

// A launch writes this many bytes for it, whatever it claims to have.
bool has_its_width(const KernelParameter& parameter) {
  constexpr int kWord = 8;
  switch (parameter.kind) {
    case KernelParameter::Kind::number:
      return parameter.dtype && parameter.bytes == dtype_bytes(*parameter.dtype);
    case KernelParameter::Kind::pointer:
      return parameter.bytes == kWord;
    case KernelParameter::Kind::span:
      return parameter.bytes == 2 * kWord;
    case KernelParameter::Kind::view:
      return parameter.rank >= 0 && parameter.rank <= kMaxRank &&
             parameter.bytes >= (1 + 2 * parameter.rank) * kWord;
    default:
      return parameter.bytes > 0;
  }
}

}  // namespace

bool is_possible(const KernelParameter& parameter) {
  return parameter.kind <= KernelParameter::Kind::hash_map && has_its_width(parameter) &&
         parameter.alignment > 0 && parameter.element_alignment > 0 && parameter.element_bytes >= 0;
}

std::vector<KernelParameter> read_signature(const runtime::Binary& binary) {
  const std::string from_ptx = binary.code.empty() ? signature_in_ptx(binary.portable) : "";
  std::string_view bytes = binary.code.empty() ? from_ptx : binary.code;
  const std::string_view mark(reinterpret_cast<const char*>(kSignatureMark.data()),
                              sizeof kSignatureMark);
  const std::size_t start = bytes.find(mark);
  ensure(start != std::string_view::npos, "a kernel's binary lacks its signature");
  bytes.remove_prefix(start + mark.size());
  std::vector<KernelParameter> parameters;
  for (auto count = take_plain<std::int32_t>(bytes); count > 0; --count) {
    const auto compiled = take_plain<CompiledParameter>(bytes);
    parameters.push_back({.kind = static_cast<KernelParameter::Kind>(compiled.kind),
                          .dtype = dtype_numbered(compiled.dtype),
                          .key_dtype = dtype_numbered(compiled.key_dtype),
                          .element_bytes = compiled.element_bytes,
                          .element_alignment = compiled.element_alignment,
                          .writable = compiled.writable != 0,
                          .rank = compiled.rank,
                          .bytes = compiled.bytes,
                          .alignment = compiled.alignment});
    if (!is_possible(parameters.back())) {
      fail(ErrorKind::compile, "parameter {} of a kernel has a type that Kiln can't pass",
           parameters.size());
    }
  }
  return parameters;
}

std::string describe_parameter(std::span<const KernelParameter> parameters, std::size_t number) {
  const KernelParameter& parameter = parameters[number];
  return fmt::format("parameter {} ({}{}{})", number + 1, parameter.type_name(),
                     parameter.name.empty() ? "" : " ", parameter.name);
}

std::string describe_parameters(std::span<const KernelParameter> parameters) {
  std::vector<std::string> each;
  for (const KernelParameter& parameter : parameters) {
    each.push_back(parameter.type_name() + (parameter.name.empty() ? "" : " " + parameter.name));
  }
  return fmt::format("({})", fmt::join(each, ", "));
}

bool stands_for(const KernelParameter& declared, const KernelParameter& real) {
  if (declared.kind != real.kind || declared.rank != real.rank ||
      declared.key_dtype != real.key_dtype || (real.writable && !declared.writable)) {
    return false;
  }
  if (real.kind == KernelParameter::Kind::record) {
    return declared.bytes == real.bytes;
  }
  if (real.kind == KernelParameter::Kind::pointer && real.element_bytes == 0) {
    return true;
  }
  // A container's slots are laid out by their items' alignment.
  if (real.kind > KernelParameter::Kind::record &&
      declared.element_alignment != real.element_alignment) {
    return false;
  }
  // The host has no float4, so a struct of its size may stand for one.
  const bool vector = real.dtype && real.element_bytes > dtype_bits(*real.dtype) / 8;
  return declared.element_bytes == real.element_bytes &&
         (declared.dtype == real.dtype || (vector && !declared.dtype));
}

void check_signature(std::string_view kernel, std::span<const KernelParameter> declared,
                     std::span<const KernelParameter> real) {
  if (declared.size() != real.size()) {
    fail(ErrorKind::argument, "kernel {} takes {}, and the host declares {}", kernel,
         describe_parameters(real), describe_parameters(declared));
  }
  for (std::size_t number = 0; number < real.size(); ++number) {
    if (!stands_for(declared[number], real[number])) {
      fail(ErrorKind::dtype, "kernel {}: the host declares {} for {}", kernel,
           declared[number].type_name(), describe_parameter(real, number));
    }
  }
}

}  // namespace custom
}  // namespace kiln
