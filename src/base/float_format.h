#pragma once

#include <gradix/dtype.h>

#include <cstdint>

namespace gx {

/// How the bits of a real floating-point type stand for numbers.
struct FloatFormat {
  /// Which codes are not numbers. The fewer there are, the further the range reaches.
  enum class Specials : std::uint8_t {
    ieee,           // The highest exponent holds the infinities and the NaNs.
    highest_code,   // "fn": no infinity; the highest magnitude is NaN.
    negative_zero,  // "fnuz": no infinity; the code of -0 is NaN.
    none,           // Every code is a number.
  };

  int exponent_bits = 0;
  int fraction_bits = 0;
  int bias = 0;
  Specials specials = Specials::ieee;
  /// Bare powers of two have no sign, no zero and no subnormals.
  bool only_powers = false;

  bool has_infinity() const { return specials == Specials::ieee; }
  bool has_nan() const { return specials != Specials::none; }
  bool has_negative_zero() const { return !only_powers && specials != Specials::negative_zero; }

  std::uint64_t magnitude_mask() const { return ~0ULL >> (64 - exponent_bits - fraction_bits); }
  /// Zero if there is no sign.
  std::uint64_t sign_mask() const { return only_powers ? 0 : magnitude_mask() + 1; }
  std::uint64_t largest_code() const;
  /// What a magnitude beyond the range becomes: infinity, or else NaN, or else the largest number.
  std::uint64_t overflow_code() const { return largest_code() + (has_nan() ? 1 : 0); }
  /// What NaN becomes: a quiet NaN, or else -0.
  std::uint64_t nan_code() const;

  /// Those of the smallest normal number and of the largest number.
  int min_exponent() const { return (only_powers ? 0 : 1) - bias; }
  int max_exponent() const { return static_cast<int>(largest_code() >> fraction_bits) - bias; }
  double epsilon() const;
  double smallest_normal() const;
  double largest() const { return decode(largest_code()); }

  /// Rounds to nearest, ties to even. Bare powers take zero and negative numbers to NaN.
  std::uint64_t encode(double value) const;
  /// Bits above the format's own are ignored.
  double decode(std::uint64_t code) const;
};

/// The format of a real floating-point type.
const FloatFormat& float_format(DType dtype);

}  // namespace gx
