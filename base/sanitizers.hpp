// Which sanitizers this build has. GCC and Clang say so in different ways.
#pragma once

#if defined(__has_feature)
#define KILN_CLANG_HAS(feature) __has_feature(feature)
#else
#define KILN_CLANG_HAS(feature) 0
#endif

#if defined(__SANITIZE_ADDRESS__) || KILN_CLANG_HAS(address_sanitizer)
#define KILN_ADDRESS_SANITIZER 1
#else
#define KILN_ADDRESS_SANITIZER 0
#endif

namespace kiln {

inline constexpr bool kAddressSanitizer = KILN_ADDRESS_SANITIZER;

}  // namespace kiln
