#pragma once

#include "kernel/expr.h"

namespace gx::kernel::math {

/// An angle as quadrant * pi / 2 + rest, where the rest is within about pi / 4 of zero.
struct Angle {
  /// An unsigned integer as wide as `rest`, of which only the two lowest bits count.
  Expr quadrant;
  Expr rest;
};

/// Whether x is beyond the reach of `reduce_angle`.
Expr is_huge_angle(Expr x);
Angle reduce_angle(Expr x);
Angle reduce_huge_angle(Expr x);

}  // namespace gx::kernel::math
