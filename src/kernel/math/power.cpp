#include "kernel/math/double_word.h"
#include "kernel/math/floats.h"
#include "kernel/math/math.h"

namespace gx::kernel::math {
namespace {

/// The powers that up to three correctly rounded operations give.
std::optional<Expr> simple_power(Expr x, double exponent) {
  if (exponent == 0) return like(x, 1);
  if (exponent == 1) return x;
  if (exponent == 2) return x * x;
  if (exponent == -1) return 1.0 / x;
  if (exponent == 3) return x * x * x;
  const Expr root = select(equal(x, -infinity), like(x, infinity), abs(sqrt(x)));
  if (exponent == 0.5) return root;
  if (exponent == -0.5) return 1.0 / root;
  if (exponent == 1.5) return abs(x) * root;
  // The factor keeps the divisor a normal number wherever the quotient is one.
  if (exponent == -1.5) return 4.0 / (abs(x) * 4.0 * root);
  return std::nullopt;
}

Expr is_whole(Expr x) { return equal(floor(x), x); }

}  // namespace

Expr pow(Expr x, Expr y) {
  if (const std::optional<double> exponent = known_value(y)) {
    if (const std::optional<Expr> power = simple_power(x, *exponent)) return *power;
  }
  const DoubleWord logarithm = double_word_log(abs(x));
  const DoubleWord product = exact_product(y, logarithm.high);
  const Expr raised = exp({product.high, fma(y, logarithm.low, product.low)});

  // Zero times infinity would be NaN for these.
  const Expr is_one = equal(y, 0.0) | equal(x, 1.0) | (equal(x, -1.0) & is_whole(y));
  const Expr magnitude = select(is_one, like(x, 1), raised);
  const Expr is_odd = is_whole(y) & ~is_whole(y * 0.5);
  const Expr is_complex = (x < 0.0) & (x > -infinity) & ~is_whole(y);
  return select(is_complex, like(x, not_a_number),
                select(is_odd, flip_sign(magnitude, sign_bit(x)), magnitude));
}

// One step of Newton's method for y^2 = |x| / y, a form in which nothing overflows or underflows.
Expr cbrt(Expr x) {
  const Expr magnitude = abs(x);
  const Expr y = exp(log(magnitude) * (1.0 / 3), x.dtype());
  const Expr root = y + fma(-y, y, magnitude / y) / (y * 3.0);
  const Expr is_ordinary = (magnitude >= Format(x).smallest_normal()) & (magnitude < infinity);
  // Doubling keeps a zero, an infinity or a NaN, and flushes a subnormal.
  return select(is_ordinary, flip_sign(root, sign_bit(x)), x + x);
}

}  // namespace gx::kernel::math
