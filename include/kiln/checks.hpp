// The checked mode, for generated and custom kernels alike.
#pragma once

namespace kiln {

/// What kernels check as they run. The first fault is thrown, as ErrorKind::fault, by the stream's
/// next synchronisation, and the device stays usable. A check that is off costs nothing.
struct Checks {
  /// An access outside a tensor, a Span or a View is reported, and is not made.
  bool bounds = false;
  /// Generated arithmetic on signed integers, and that of Checked<T>, must not wrap.
  bool overflow = false;
  /// KILN_ASSERT tests its condition.
  bool assertions = false;
  /// KILN_PRINTF's text goes to standard output, at the stream's next synchronisation.
  bool printing = false;

  static constexpr Checks all() { return {true, true, true, true}; }
  constexpr bool any() const { return bounds || overflow || assertions || printing; }

  friend bool operator==(const Checks&, const Checks&) = default;
};

}  // namespace kiln
