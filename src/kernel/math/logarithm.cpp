#include <numbers>

#include "kernel/math/coefficients.h"
#include "kernel/math/double_word.h"
#include "kernel/math/floats.h"
#include "kernel/math/math.h"

// log(x) = n log(2) + log(1 + f), where x = 2^n (1 + f) and 1 + f lies in [sqrt(1/2), sqrt(2)).
namespace gx::kernel::math {
namespace {

struct Reduced {
  explicit Reduced(Expr x) {
    const Format format(x);
    const Expr offset = bits_of(x) - bits_of(like(x, std::numbers::sqrt2 / 2));
    exponent_bits = offset & ~format.fraction_mask();
    // Only the upper word is shifted and converted, since AVX2 cannot do either to 64 bits.
    const int lower_bits = format.is_wide ? 32 : 0;
    const Expr upper = cast(int32, offset >> lower_bits);
    n = cast(x.dtype(), upper >> (format.fraction_bits - lower_bits));
  }

  /// y / 2^n, for a normal y and a normal result.
  Expr scaled(Expr y) const { return bitcast(y.dtype(), bits_of(y) - exponent_bits); }

  Expr exponent_bits;
  Expr n;
};

/// `usual` where log(x) is finite, and log(x) elsewhere.
Expr or_special(Expr x, Expr usual) {
  usual = select(x < infinity, usual, x);
  usual = select(x < Format(x).smallest_normal(), like(x, -infinity), usual);
  return select(x < 0.0, like(x, not_a_number), usual);
}

/// The special cases enter through n, which keeps them off the longest chain of dependent steps.
Expr assemble(Expr n, Expr f) {
  return fma(n, like(f, std::numbers::ln2), fma(f * f, polynomial(f, log_tail), f));
}

}  // namespace

Expr log(Expr x) {
  const Reduced reduced(x);
  return assemble(or_special(x, reduced.n), reduced.scaled(x) - 1.0);
}

Expr log_of_normal(Expr x) {
  const Reduced reduced(x);
  return assemble(reduced.n, reduced.scaled(x) - 1.0);
}

Expr log1p(Expr x) {
  const Expr sum = x + 1.0;
  const Reduced reduced(sum);
  // f = x / 2^n + (1 / 2^n - 1) avoids the rounding of the sum. 4 / 2^n is normal for every n.
  const Expr f = reduced.scaled(x) + fma(reduced.scaled(like(x, 4)), like(x, 0.25), like(x, -1));
  return select(equal(x, 0.0), x,
                assemble(or_special(sum, reduced.n), select(sum > 0.0, f, like(x, 0))));
}

// log(1 + f) = z + z^3 / 12 + z^5 P(z^2) with z = 2 f / (2 + f). The first two terms are large
// enough to need two words each.
DoubleWord double_word_log(Expr x) {
  const Reduced reduced(x);
  const Expr f = reduced.scaled(x) - 1.0;
  const DoubleWord divisor = exact_sum(like(x, 1), f * 0.5);
  const Expr reciprocal = 1.0 / divisor.high;
  const Expr z = f * reciprocal;
  const Expr z_low = fma(-z, divisor.low, fma(-z, divisor.high, f)) * reciprocal;

  const DoubleWord square = exact_product(z, z);
  const DoubleWord cube = exact_product(square.high, z);
  const Expr twelfth = like(x, 1.0 / 12);
  const Expr cubic = cube.high * twelfth;
  const Expr cubic_low =
      (fma(square.low, z, cube.low) + fma(cubic, like(x, -12), cube.high)) * twelfth;

  const Exprs ln2 = ln2_parts.of(x.dtype());
  const DoubleWord first = exact_sum(reduced.n * ln2[0], z);
  const DoubleWord second = exact_sum(first.high, cubic);
  // z_low counts with the derivative of the series, 1 + z^2 / 4 + z^4 / 16.
  const Expr slope = fma(fma(square.high, like(x, 0.0625), like(x, 0.25)), square.high, like(x, 1));
  const Expr errors = fma(z_low, slope, cubic_low) + (first.low + second.low);
  const Expr tail = fma(cube.high * square.high, polynomial(square.high, atanh_tail),
                        fma(reduced.n, ln2[1], errors));
  const DoubleWord total = exact_sum(second.high, tail);
  return {or_special(x, total.high), total.low};
}

}  // namespace gx::kernel::math
