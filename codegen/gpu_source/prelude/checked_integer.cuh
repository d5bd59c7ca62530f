// Overloads, since after a constrained template NVRTC no longer knows the caller's line.
#define KILN_EACH_INTEGER(define)                                                   \
  define(int) define(unsigned) define(long) define(unsigned long) define(long long) \
      define(unsigned long long)

namespace kiln {

// A signed integer whose arithmetic faults on overflow if that check is on, and otherwise wraps.
// Dividing by zero faults likewise, and otherwise gives 0.
template <class T>
class Checked {
  static_assert((T)-1 < 0 && (T)0.5 == 0, "Checked is for signed integers");

  typedef unsigned long long Bits;

  // An operator can have no default argument, but the conversion of its operand can note the line.
  struct Operand {
#define KILN_OPERAND_FROM(Integer)                                                    \
  __device__ Operand(Integer given, detail::SourceLine line = detail::callers_line()) \
      : value(Checked(given, line).value_), at(line) {}
    KILN_EACH_INTEGER(KILN_OPERAND_FROM)
    __device__ Operand(Checked given, detail::SourceLine line = detail::callers_line())
        : value(given.value_), at(line) {}

    T value;
    detail::SourceLine at;
  };

  struct Variable {
    __device__ Variable(Checked& given, detail::SourceLine line = detail::callers_line())
        : value(given), one(1, line) {}

    Checked& value;
    Operand one;
  };

  // A result that wrapped is further from the same in double than any rounding can take it.
  static __device__ Checked result(Bits bits, double nearly, const char* operation,
                                   detail::SourceLine at) {
    Checked wrapped;
    wrapped.value_ = (T)bits;
#if KILN_CHECK_OVERFLOW
    const double error = nearly - (double)wrapped.value_;
    const double half_range = (double)(Bits(1) << (8 * sizeof(T) - 1));
    if (error > half_range || error < -half_range) {
      detail::report(detail::kOverflowFault, __double_as_longlong(nearly), wrapped.value_,
                     operation, at);
    }
#endif
    return wrapped;
  }

  static __device__ bool can_divide(Operand a, Operand b) {
#if KILN_CHECK_OVERFLOW
    if (b.value == 0) {
      detail::report(detail::kDivisionFault, a.value, 0, "divide", b.at);
    }
#endif
    return b.value != 0;
  }

 public:
  Checked() = default;

#define KILN_CHECKED_FROM(Integer)                                                    \
  __device__ Checked(Integer given, detail::SourceLine line = detail::callers_line()) \
      : Checked(result((Bits)given, (double)given, "a conversion", line)) {}
  KILN_EACH_INTEGER(KILN_CHECKED_FROM)

  __device__ T value() const { return value_; }
  __device__ explicit operator T() const { return value_; }

  friend __device__ Checked operator+(Operand a, Operand b) {
    return result((Bits)a.value + (Bits)b.value, (double)a.value + (double)b.value, "add", b.at);
  }
  friend __device__ Checked operator-(Operand a, Operand b) {
    return result((Bits)a.value - (Bits)b.value, (double)a.value - (double)b.value, "subtract",
                  b.at);
  }
  friend __device__ Checked operator*(Operand a, Operand b) {
    return result((Bits)a.value * (Bits)b.value, (double)a.value * (double)b.value, "multiply",
                  b.at);
  }
  friend __device__ Checked operator-(Operand a) {
    return result(0 - (Bits)a.value, -(double)a.value, "negative", a.at);
  }
  friend __device__ Checked operator/(Operand a, Operand b) {
    if (b.value == -1) {
      return result(0 - (Bits)a.value, -(double)a.value, "divide", b.at);
    }
    return can_divide(a, b) ? a.value / b.value : 0;
  }
  friend __device__ Checked operator%(Operand a, Operand b) {
    return can_divide(a, b) && b.value != -1 ? a.value % b.value : 0;
  }

  __device__ Checked& operator+=(Operand other) { return *this = *this + other; }
  __device__ Checked& operator-=(Operand other) { return *this = *this - other; }
  __device__ Checked& operator*=(Operand other) { return *this = *this * other; }
  __device__ Checked& operator/=(Operand other) { return *this = *this / other; }
  __device__ Checked& operator%=(Operand other) { return *this = *this % other; }

  friend __device__ Checked& operator++(Variable x) { return x.value += x.one; }
  friend __device__ Checked& operator--(Variable x) { return x.value -= x.one; }
  friend __device__ Checked operator++(Variable x, int) {
    const Checked before = x.value;
    x.value += x.one;
    return before;
  }
  friend __device__ Checked operator--(Variable x, int) {
    const Checked before = x.value;
    x.value -= x.one;
    return before;
  }

  friend __device__ bool operator==(Operand a, Operand b) { return a.value == b.value; }
  friend __device__ bool operator!=(Operand a, Operand b) { return a.value != b.value; }
  friend __device__ bool operator<(Operand a, Operand b) { return a.value < b.value; }
  friend __device__ bool operator<=(Operand a, Operand b) { return a.value <= b.value; }
  friend __device__ bool operator>(Operand a, Operand b) { return a.value > b.value; }
  friend __device__ bool operator>=(Operand a, Operand b) { return a.value >= b.value; }

 private:
  T value_;
};

}  // namespace kiln

#undef KILN_EACH_INTEGER
#undef KILN_OPERAND_FROM
#undef KILN_CHECKED_FROM
