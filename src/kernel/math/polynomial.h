#pragma once

#include <initializer_list>

#include "kernel/expr.h"

namespace gx::kernel::math {

/// A list of constants in up to three precisions.
struct Coefficients {
  std::initializer_list<double> small;   // float32, for a result that becomes a small float.
  std::initializer_list<double> single;  // float32
  std::initializer_list<double> wide;    // float64

  Exprs of(DType precision) const;
};

Expr polynomial(Expr x, const Coefficients& coefficients, DType precision);
inline Expr polynomial(Expr x, const Coefficients& coefficients) {
  return polynomial(x, coefficients, x.dtype());
}

}  // namespace gx::kernel::math
