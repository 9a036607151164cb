#pragma once

#include <cmath>
#include <limits>
#include <optional>

#include "kernel/expr.h"

// The anatomy of floats.
namespace gx::kernel::math {

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// The layout of a float32 or a float64.
struct Format {
  explicit Format(Expr x)
      : is_wide(x.dtype() == float64),
        fraction_bits(is_wide ? 52 : 23),
        bias(is_wide ? 1023 : 127) {}

  std::uint64_t fraction_mask() const { return (std::uint64_t{1} << fraction_bits) - 1; }
  double epsilon() const { return std::ldexp(1.0, -fraction_bits); }
  double smallest_normal() const { return std::ldexp(1.0, 1 - bias); }
  double largest() const { return std::ldexp(2 - epsilon(), bias); }

  bool is_wide;
  int fraction_bits;
  int bias;
};

/// The value of a float32 or float64 that is a constant.
std::optional<double> known_value(Expr x);

inline Expr bits_of(Expr x) { return bitcast(unsigned_type(itemsize(x.dtype())), x); }
/// The sign bit of a float, in place, as an unsigned integer.
inline Expr sign_bit(Expr x) { return bits_of(x) & bits_of(like(x, -0.0)); }
/// Negates x where `sign`, which holds at most a sign bit, is set.
inline Expr flip_sign(Expr x, Expr sign) { return bitcast(x.dtype(), bits_of(x) ^ sign); }
/// The biased exponent of a positive float, as an unsigned integer.
inline Expr exponent_field(Expr x) { return bits_of(x) >> Format(x).fraction_bits; }
/// The float with this biased exponent and no fraction. Higher bits of `field` are ignored.
Expr power_of_two(Expr field);
/// Limits x, and keeps a NaN.
inline Expr clamp(Expr x, double low, double high) {
  return min(like(x, high), max(like(x, low), x));
}

/// The integer nearest to x * factor, which must lie within a quarter of 2^fraction_bits.
struct NearestInteger {
  NearestInteger(Expr x, double factor, int offset = 0);

  Expr value;
  /// An unsigned integer whose low bits are those of value + offset.
  Expr low_bits;
};

}  // namespace gx::kernel::math
