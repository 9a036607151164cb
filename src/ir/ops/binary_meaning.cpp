// What each binary op and comparison does to one pair of elements.

#include <cmath>
#include <compare>
#include <utility>

#include "ir/scalar.h"

namespace gx::ir {
namespace {

using enum BinaryKind;
using std::uint64_t;
using Wide = long double;

/// Complex numbers are ordered by real part, then by imaginary part.
std::partial_ordering order(const Scalar& a, const Scalar& b) {
  if (is_signed(a.dtype())) return a.index() <=> b.index();
  if (!is_inexact(a.dtype())) return a.bits() <=> b.bits();
  return std::pair(a.real(), a.complex().imag()) <=> std::pair(b.real(), b.complex().imag());
}

Scalar extremum(BinaryKind kind, const Scalar& a, const Scalar& b) {
  if (is_float(a.dtype())) {
    if (std::isnan(a.real())) return a;
    if (a.real() == b.real()) return std::signbit(a.real()) == (kind == minimum) ? a : b;
  }
  return holds(kind == maximum ? Comparison::gt : Comparison::lt, a, b) ? a : b;
}

/// A negative exponent gives the quotient 1 / base^-exponent, truncated; 0 for a base of 0.
uint64_t integer_power(const Scalar& base, const Scalar& exponent) {
  if (exponent.index() < 0 && base.index() != 1 && base.index() != -1) return 0;
  uint64_t result = 1;
  uint64_t square = base.bits();
  for (uint64_t bits = exponent.bits(); bits != 0; bits >>= 1, square *= square) {
    if ((bits & 1) != 0) result *= square;
  }
  return result;
}

uint64_t integer_quotient(const Scalar& a, const Scalar& b) {
  if (b.bits() == 0) return ~uint64_t{0};
  if (!is_signed(a.dtype())) return a.bits() / b.bits();
  return b.index() == -1 ? -a.bits() : a.index() / b.index();
}

uint64_t of_integers(BinaryKind kind, const Scalar& x, const Scalar& y) {
  const uint64_t a = x.bits();
  const uint64_t b = y.bits();
  const uint64_t width = bit_width(x.dtype());
  const uint64_t top_aligned = a << (64 - width);
  // clang-format off
  switch (kind) {
    case add: return x.dtype() == bool_ ? a | b : a + b;
    case subtract: return a - b;
    case multiply: return a * b;
    case divide: return integer_quotient(x, y);
    case remainder: return a - integer_quotient(x, y) * b;
    case power: return integer_power(x, y);
    case and_: return a & b;
    case or_: return a | b;
    case xor_: return a ^ b;
    case shift_left: return b < width ? a << b : 0;
    case shift_right_logical: return b < width ? top_aligned >> (64 - width + b) : 0;
    case shift_right_arithmetic:
      return static_cast<int64_t>(top_aligned) >> (64 - width + std::min(b, width - 1));
    default: unreachable();
  }
  // clang-format on
}

// A double has over twice the digits of a float, so rounding its sum, difference, product or
// quotient to float gives exactly what float arithmetic does.
template <class T>
T arithmetic(BinaryKind kind, T a, T b) {
  // clang-format off
  switch (kind) {
    case add: return a + b;
    case subtract: return a - b;
    case multiply: return a * b;
    case divide: return a / b;
    default: unreachable();
  }
  // clang-format on
}

double of_floats(BinaryKind kind, double a, double b) {
  if (kind == remainder) return std::fmod(a, b);
  if (kind == power) return static_cast<double>(std::pow(Wide{a}, Wide{b}));
  if (kind == atan2) return static_cast<double>(std::atan2(Wide{a}, Wide{b}));
  return arithmetic(kind, a, b);
}

Scalar::Complex of_complex(BinaryKind kind, Scalar::Complex a, Scalar::Complex b) {
  if (kind != power) return arithmetic(kind, a, b);
  if (b == 0.0) return 1;
  if (a == 0.0 && b.real() > 0) return 0;
  return Scalar::Complex(std::exp(std::complex<Wide>(b) * std::log(std::complex<Wide>(a))));
}

}  // namespace

Scalar compute(BinaryKind kind, const Scalar& a, const Scalar& b) {
  const DType dtype = a.dtype();
  if (kind == maximum || kind == minimum) return extremum(kind, a, b);
  if (kind == complex) return Scalar::round(complex_type(dtype), {a.real(), b.real()});
  if (is_float(dtype)) return Scalar::computed(dtype, of_floats(kind, a.real(), b.real()));
  if (is_complex(dtype)) return Scalar::round(dtype, of_complex(kind, a.complex(), b.complex()));
  return Scalar::wrap(dtype, of_integers(kind, a, b));
}

bool holds(Comparison direction, const Scalar& a, const Scalar& b) {
  const std::partial_ordering ordering = order(a, b);
  // clang-format off
  switch (direction) {
    case Comparison::eq: return std::is_eq(ordering);
    case Comparison::ne: return std::is_neq(ordering);
    case Comparison::lt: return std::is_lt(ordering);
    case Comparison::le: return std::is_lteq(ordering);
    case Comparison::gt: return std::is_gt(ordering);
    case Comparison::ge: return std::is_gteq(ordering);
  }
  // clang-format on
  unreachable();
}

}  // namespace gx::ir
