#include "kernel/math/floats.h"
#include "kernel/math/math.h"

namespace gx::kernel::math {
namespace {

/// A remainder between -b and b, which is exact if a / b is below 2^fraction_bits.
Expr signed_rest(Expr a, Expr b) { return fma(-round_even(a / b), b, a); }

Expr make_positive(Expr rest, Expr b) { return select(rest < 0.0, rest + b, rest); }

Expr significand(Expr x) {
  return bitcast(x.dtype(), (bits_of(x) & Format(x).fraction_mask()) | bits_of(like(x, 1)));
}

/// For normal a >= b. It divides the significands and brings down the zeros that the difference of
/// the exponents stands for, as many at a time as leave the quotient exact.
Expr long_division(Expr a, Expr b) {
  const Format format(a);
  const int digits = format.fraction_bits - 1;
  const Expr divisor = significand(b);
  Expr zeros = exponent_field(a) - exponent_field(b);
  Expr rest = significand(a);
  for (int done = 0; done < 2 * format.bias; done += digits) {
    const Expr step = min(zeros, like(zeros, digits));
    rest = signed_rest(rest * power_of_two(step + format.bias), divisor);
    zeros = zeros - step;
  }
  return make_positive(rest, divisor) * power_of_two(exponent_field(b));
}

}  // namespace

Expr fmod(Expr x, Expr y) {
  const Format format(x);
  const Expr a = abs(x);
  const Expr b = abs(y);
  // Under a tiny divisor a negative rest could be flushed to zero before it is made positive.
  const Expr is_hard =
      (a * format.epsilon() >= b) | (b < format.smallest_normal() / format.epsilon());
  const Expr is_ordinary = (b >= format.smallest_normal()) & (b <= a) & (a < infinity);
  const Expr rest =
      rarely(is_hard & is_ordinary, long_division(a, b), make_positive(signed_rest(a, b), b));
  return select(a < b, x, flip_sign(abs(rest), sign_bit(x)));
}

}  // namespace gx::kernel::math
