#include "base/float_format.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace gx {

using std::uint64_t;

uint64_t FloatFormat::largest_code() const {
  if (has_infinity()) return magnitude_mask() - (uint64_t{1} << fraction_bits);
  return magnitude_mask() - (specials == Specials::highest_code ? 1 : 0);
}

uint64_t FloatFormat::nan_code() const {
  return (largest_code() + 1) | (has_infinity() ? uint64_t{1} << (fraction_bits - 1) : 0);
}

double FloatFormat::epsilon() const { return std::ldexp(1.0, -fraction_bits); }
double FloatFormat::smallest_normal() const { return std::ldexp(1.0, min_exponent()); }

uint64_t FloatFormat::encode(double value) const {
  if (only_powers && value <= 0) return nan_code();
  const uint64_t sign = std::signbit(value) ? sign_mask() : 0;
  if (std::isnan(value)) return nan_code() | sign;
  if (std::isinf(value)) return overflow_code() | sign;

  // Counting in units of the last place lets a rounding carry run into the exponent.
  const int exponent = std::max(std::ilogb(value), min_exponent());
  const auto units =
      static_cast<uint64_t>(std::nearbyint(std::ldexp(std::abs(value), fraction_bits - exponent)));
  uint64_t magnitude = (static_cast<uint64_t>(exponent - min_exponent()) << fraction_bits) + units;
  if (only_powers) magnitude = std::max<uint64_t>(magnitude, 1) - 1;
  if (magnitude == 0 && !has_negative_zero()) return 0;
  return std::min(magnitude, overflow_code()) | sign;
}

double FloatFormat::decode(uint64_t code) const {
  using Limits = std::numeric_limits<double>;
  const uint64_t magnitude = code & magnitude_mask();
  const double sign = (code & sign_mask()) != 0 ? -1 : 1;
  if (only_powers && magnitude <= largest_code()) {
    return std::ldexp(1.0, static_cast<int>(magnitude) - bias);
  }
  if (has_infinity() && magnitude == overflow_code()) return sign * Limits::infinity();
  if (magnitude > largest_code() || (magnitude == 0 && sign < 0 && !has_negative_zero())) {
    return std::copysign(Limits::quiet_NaN(), sign);
  }
  const uint64_t binade = std::max<uint64_t>(magnitude >> fraction_bits, 1) - 1;
  return sign * std::ldexp(static_cast<double>(magnitude - (binade << fraction_bits)),
                           static_cast<int>(binade) + min_exponent() - fraction_bits);
}

template <DType Format>
SmallFloat<Format>::SmallFloat(double value)
    : bits(static_cast<std::uint16_t>(float_format(Format).encode(value))) {}

template <DType Format>
SmallFloat<Format>::operator float() const {
  return static_cast<float>(float_format(Format).decode(bits));
}

template struct SmallFloat<float16>;
template struct SmallFloat<bfloat16>;

}  // namespace gx
