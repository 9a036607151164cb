#include <numbers>

#include "kernel/math/angle.h"
#include "kernel/math/coefficients.h"
#include "kernel/math/floats.h"
#include "kernel/math/math.h"

namespace gx::kernel::math {
namespace {

Expr sin_near_zero(Expr r) {
  // Adding +0 keeps the factor from being -0, so that sin(-0) is -0.
  return fma(r, fma(r * r, polynomial(r * r, sin_tail), like(r, 0)), r);
}

Expr cos_near_zero(Expr r) { return fma(r * r, polynomial(r * r, cos_tail), like(r, 1)); }

Expr is_even(Expr quadrant) { return equal(quadrant & 1, 0.0); }

/// A sign bit, set in the third and fourth quadrants.
Expr lower_half_plane(Expr quadrant) { return (quadrant & 2) << (bit_width(quadrant.dtype()) - 2); }

// The sine and the cosine of one angle share all but their last steps.
Expr sin_of(const Angle& angle) {
  const auto [quadrant, r] = angle;
  return flip_sign(select(is_even(quadrant), sin_near_zero(r), cos_near_zero(r)),
                   lower_half_plane(quadrant));
}

Expr cos_of(const Angle& angle) {
  const auto [quadrant, r] = angle;
  return flip_sign(select(is_even(quadrant), cos_near_zero(r), sin_near_zero(r)),
                   lower_half_plane(quadrant + 1.0));
}

Expr tan_of(const Angle& angle) { return sin_of(angle) / cos_of(angle); }

Angle angle_of(Expr x) {
  const Angle huge = reduce_huge_angle(x);
  const Angle usual = reduce_angle(x);
  return {rarely(is_huge_angle(x), huge.quadrant, usual.quadrant),
          rarely(is_huge_angle(x), huge.rest, usual.rest)};
}

}  // namespace

Expr sin(Expr x) { return sin_of(angle_of(x)); }
Expr cos(Expr x) { return cos_of(angle_of(x)); }
Expr tan(Expr x) { return tan_of(angle_of(x)); }

// The angle within the first octant, then mirrored into place.
Expr atan2(Expr y, Expr x) {
  using std::numbers::pi;
  const Expr is_steep = abs(y) > abs(x);
  const Expr ratio = select(is_steep, abs(x), abs(y)) / select(is_steep, abs(y), abs(x));
  // Two zeros and two infinities have no quotient.
  const Expr t = select(equal(abs(x), abs(y)), cast(x.dtype(), abs(x) > 0.0), ratio);
  const Expr octant = fma(t, t * t * polynomial(t * t, atan_tail), t);
  const Expr quadrant = select(is_steep, pi / 2 - octant, octant);
  return flip_sign(select(equal(sign_bit(x), 0.0), quadrant, pi - quadrant), sign_bit(y));
}

}  // namespace gx::kernel::math
