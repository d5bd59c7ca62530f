// DLPack 1.1's structs and codes. The distributions' header is of 0.6, which lacks bool, fp8 and
// the versioned struct.
#pragma once

#include <cstdint>

namespace kiln::runtime::dlpack {

enum class DeviceType : std::int32_t {
  cpu = 1,
  cuda = 2,
  cuda_host = 3,
  rocm = 10,
  rocm_host = 11,
  cuda_managed = 13,
};

enum class TypeCode : std::uint8_t {
  signed_integer = 0,
  unsigned_integer = 1,
  ieee_float = 2,
  brain_float = 4,
  truth = 6,
  float8_e4m3fn = 10,
  float8_e5m2 = 12,
};

inline constexpr std::uint32_t kMajorVersion = 1;
inline constexpr std::uint32_t kMinorVersion = 1;

inline constexpr std::uint64_t kReadOnly = 1;
/// Elements narrower than a byte take a whole one each.
inline constexpr std::uint64_t kPaddedElements = 4;

struct Place {
  DeviceType type;
  std::int32_t ordinal;
};

struct ElementType {
  TypeCode code;
  std::uint8_t bits;
  std::uint16_t lanes;
};

struct View {
  void* data;
  Place place;
  std::int32_t rank;
  ElementType element;
  std::int64_t* shape;
  std::int64_t* strides;  ///< In elements. Null means dense and row-major.
  std::uint64_t byte_offset;
};

/// DLManagedTensor.
struct Legacy {
  View view;
  void* context;
  void (*deleter)(Legacy*);
};

/// DLManagedTensorVersioned.
struct Versioned {
  std::uint32_t major_version;
  std::uint32_t minor_version;
  void* context;
  void (*deleter)(Versioned*);
  std::uint64_t flags;
  View view;
};

}  // namespace kiln::runtime::dlpack
