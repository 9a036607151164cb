#include <cmath>

#include "kernel/math/coefficients.h"
#include "kernel/math/double_word.h"
#include "kernel/math/floats.h"
#include "kernel/math/math.h"

namespace gx::kernel::math {
namespace {

Expr erf_below_one(Expr x, DType precision) {
  return fma(x, polynomial(x * x, erf_near_zero, precision), x);
}

}  // namespace

// Beyond 1, erf(x) = 1 - p^4. The fourth root of erfc falls gently enough for a short polynomial,
// which saves an exponential.
Expr erf(Expr x, DType precision) {
  const Expr saturated = min(like(x, Format(x).is_wide ? 6 : 4), abs(x));
  const Expr root = polynomial(saturated - 1.0, erfc_fourth_root, precision);
  const Expr far = fma(-(root * root), root * root, like(x, 1));
  return select(abs(x) < 1.0, erf_below_one(x, precision), flip_sign(far, sign_bit(x)));
}

// erfc(x) (1 + 2 x) exp(x^2) is nearly constant, so the rounding of its argument does no harm.
Expr erfc(Expr x) {
  const Expr a = min(like(x, Format(x).is_wide ? 28 : 10), abs(x));
  const Expr scaled = polynomial((a - 3.0) / (a + 3.0), erfc_scaled);
  const Expr far = scaled / fma(a, like(x, 2), like(x, 1)) * exp(exact_product(a, -a));
  return select(a < 0.5, 1.0 - erf_below_one(x, x.dtype()), select(x < 0.0, 2.0 - far, far));
}

// Giles's change of variable, w = -log(1 - x^2), makes erf_inv(x) / x smooth up to the poles.
Expr erf_inv(Expr x) {
  const Expr gap = fma(-x, x, like(x, 1));
  const Expr w = -log_of_normal(gap);
  const Expr edge = select(gap > 0.0, polynomial(sqrt(w) - 4.0, erf_inv_edge),
                           select(equal(gap, 0.0), like(x, infinity), like(x, not_a_number)));
  return x * rarely(gap < std::exp(-6.25), edge, polynomial(w - 3.0, erf_inv_center));
}

}  // namespace gx::kernel::math
