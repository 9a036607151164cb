#include "kernel/math/angle.h"

#include <numbers>

#include "kernel/math/coefficients.h"
#include "kernel/math/floats.h"

namespace gx::kernel::math {
namespace {

constexpr std::uint64_t low_half = 0xFFFFFFFF;

/// The upper word of the product of two uint64.
Expr multiply_high(Expr a, Expr b) {
  const Expr first = (a >> 32) * (b & low_half) + ((a & low_half) * (b & low_half) >> 32);
  const Expr second = (a & low_half) * (b >> 32) + (first & low_half);
  return (a >> 32) * (b >> 32) + (first >> 32) + (second >> 32);
}

/// `count` words of `two_over_pi_words` from bit `position` on, which has `position_bits` bits.
Exprs two_over_pi_window(Expr position, int position_bits, int count) {
  Exprs words = map_each(two_over_pi_words, [](auto word) { return from_bits(uint64, word); });
  // A barrel shifter, since expressions have no tables.
  for (int stride = 1 << (position_bits - 7); stride > 0; stride /= 2) {
    const Expr stays = equal(position & (std::uint64_t{64} * stride), 0.0);
    for (int i = 0; i < count + stride; ++i) words[i] = select(stays, words[i], words[i + stride]);
  }
  const Expr shift = position & 63;
  for (int i = 0; i < count; ++i) {
    words[i] = (words[i] << shift) | (words[i + 1] >> 1 >> (63.0 - shift));
  }
  words.resize(count);
  return words;
}

}  // namespace

Expr is_huge_angle(Expr x) { return abs(x) > (Format(x).is_wide ? 0x1p40 : 0x1p17); }

// Cody and Waite's reduction.
Angle reduce_angle(Expr x) {
  const NearestInteger n(x, 2 / std::numbers::pi);
  for (const Expr part : half_pi_parts.of(x.dtype())) x = fma(-n.value, part, x);
  return {n.low_bits, x};
}

// Payne and Hanek's reduction. With |x| = m 2^e, the digits of 2 / pi above 2^(1 - e) only add
// whole turns, so m times the digits from there on is the angle in fixed point, two bits before the
// point.
Angle reduce_huge_angle(Expr x) {
  const Format format(x);
  const Expr m = cast(uint64, (bits_of(x) & format.fraction_mask()) | (format.fraction_mask() + 1));
  const Expr e = cast(uint64, exponent_field(abs(x))) - (format.bias + format.fraction_bits);
  const Exprs digits =
      two_over_pi_window(e + 14.0, format.is_wide ? 10 : 7, format.is_wide ? 3 : 2);

  Expr upper = m * digits[0] + multiply_high(m, digits[1]);
  Expr lower = from_bits(uint64, 0);
  if (format.is_wide) {
    lower = m * digits[1] + multiply_high(m, digits[2]);
    upper = upper + cast(uint64, lower < m * digits[1]);
  }
  const Expr quadrant = cast(bits_of(x).dtype(), (upper + 0x1p61) >> 62);
  const Expr fraction = bitcast(int64, upper << 2) >> 2;

  const Expr head = cast(float64, fraction);
  const Expr tail =
      fma(cast(float64, lower), like(head, 0x1p-64), cast(float64, fraction - cast(int64, head)));
  const Exprs half_pi = half_pi_parts.of(float64);
  const Expr radians = fma(head, half_pi[0], fma(tail, half_pi[0], head * half_pi[1])) * 0x1p-62;
  const Expr rest = select(abs(x) < infinity, cast(x.dtype(), radians), like(x, not_a_number));
  return {select(x < 0.0, -quadrant, quadrant), flip_sign(rest, sign_bit(x))};
}

}  // namespace gx::kernel::math
