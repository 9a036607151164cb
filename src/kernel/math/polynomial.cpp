#include "kernel/math/polynomial.h"

namespace gx::kernel::math {
namespace {

/// Estrin's scheme: pairing the terms halves the chain of dependent steps for one more product.
Expr estrin(Expr x, std::span<const Expr> terms) {
  if (terms.size() == 1) return terms[0];
  if (terms.size() <= 3) return fma(estrin(x, terms.subspan(1)), x, terms[0]);
  Exprs pairs;
  for (size_t i = 0; i < terms.size(); i += 2) {
    pairs.push_back(i + 1 < terms.size() ? fma(terms[i + 1], x, terms[i]) : terms[i]);
  }
  return estrin(x * x, pairs);
}

}  // namespace

Exprs Coefficients::of(DType precision) const {
  const DType dtype = precision == float64 ? float64 : float32;
  const auto values = precision == float64 ? wide : precision == float32 ? single : small;
  return map_each(values, [&](double value) { return constant(dtype, value); });
}

Expr polynomial(Expr x, const Coefficients& coefficients, DType precision) {
  const Exprs terms = coefficients.of(precision);
  if (terms.size() <= 5) return estrin(x, terms);
  // The constant term is added last, since Estrin's scheme would round it once at every level.
  return fma(estrin(x, std::span(terms).subspan(1)), x, terms[0]);
}

}  // namespace gx::kernel::math
