#pragma once

#include "kernel/expr.h"

// Extra precision, for the functions that magnify the error of an intermediate value.
namespace gx::kernel::math {

/// A number as the sum of a float and a much smaller one.
struct DoubleWord {
  Expr high;
  Expr low;
};

inline DoubleWord exact_product(Expr a, Expr b) { return {a * b, fma(a, b, -(a * b))}; }

/// `larger` must be zero or have an exponent no lower than that of `smaller`.
inline DoubleWord exact_sum(Expr larger, Expr smaller) {
  const Expr sum = larger + smaller;
  return {sum, (larger - sum) + smaller};
}

/// Close enough before its last rounding that a result which is a float comes out exactly.
Expr exp(DoubleWord x);
/// Where the logarithm is not finite, the low word means nothing.
DoubleWord double_word_log(Expr x);

}  // namespace gx::kernel::math
