#include <gradix/elementwise.h>

#include <numbers>

#include "array/numpy/primitives.h"

namespace gx {

using namespace api;
using ir::UnaryKind;

namespace {

Array primitive(std::string_view name, UnaryKind kind, const Operand& x) {
  const Entry entry(name, x);
  return bind_op(ir::Unary{kind}, {to_inexact(x)});
}

Array real_primitive(std::string_view name, UnaryKind kind, const Operand& x) {
  const Entry entry(name, x);
  check_real(x);
  return primitive(name, kind, x);
}

/// Applies a formula of several steps to a real x, rounding small floats only at the end.
Array real_formula(std::string_view name, const Operand& x, Array (*formula)(const Array&)) {
  const Entry entry(name, x);
  check_real(x);
  return narrow(formula(widen(x)), x);
}

Promoted real_inexact(const Operand& a, const Operand& b) {
  check_real(a);
  check_real(b);
  return inexact(promoted(a, b));
}

/// sqrt(1 - x^2), without cancellation near |x| = 1.
Array complement(const Array& x) { return sqrt((1 - x) * (1 + x)); }

/// exp(|x|) / 2, which is finite wherever cosh is.
Array half_exp_abs(const Array& x) {
  const Array root = exp(abs(x) / 2);
  return root / 2 * root;
}

/// Beyond this, x^2 + 1 rounds to x^2 in every type.
constexpr double huge = 1e9;

}  // namespace

Array sqrt(const Operand& x) { return primitive("sqrt", UnaryKind::sqrt, x); }
Array rsqrt(const Operand& x) { return primitive("rsqrt", UnaryKind::rsqrt, x); }
Array exp(const Operand& x) { return primitive("exp", UnaryKind::exp, x); }
Array expm1(const Operand& x) { return primitive("expm1", UnaryKind::expm1, x); }
Array log(const Operand& x) { return primitive("log", UnaryKind::log, x); }
Array log1p(const Operand& x) { return primitive("log1p", UnaryKind::log1p, x); }
Array sin(const Operand& x) { return primitive("sin", UnaryKind::sin, x); }
Array cos(const Operand& x) { return primitive("cos", UnaryKind::cos, x); }
Array tan(const Operand& x) { return primitive("tan", UnaryKind::tan, x); }
Array tanh(const Operand& x) { return primitive("tanh", UnaryKind::tanh, x); }
Array cbrt(const Operand& x) { return real_primitive("cbrt", UnaryKind::cbrt, x); }
Array erf(const Operand& x) { return real_primitive("erf", UnaryKind::erf, x); }
Array erfc(const Operand& x) { return real_primitive("erfc", UnaryKind::erfc, x); }
Array erfinv(const Operand& x) { return real_primitive("erfinv", UnaryKind::erf_inv, x); }

Array reciprocal(const Operand& x) {
  const Entry entry("reciprocal", x);
  return divide(1, x);
}

Array exp2(const Operand& x) {
  const Entry entry("exp2", x);
  return power(2, to_inexact(x));
}

Array log2(const Operand& x) {
  const Entry entry("log2", x);
  return narrow(log(widen(x)) / std::numbers::ln2, x);
}

Array log10(const Operand& x) {
  const Entry entry("log10", x);
  return narrow(log(widen(x)) / std::numbers::ln10, x);
}

Array arcsin(const Operand& x) {
  return real_formula("arcsin", x, [](const Array& v) { return arctan2(v, complement(v)); });
}

Array arccos(const Operand& x) {
  return real_formula("arccos", x, [](const Array& v) { return arctan2(complement(v), v); });
}

Array arctan(const Operand& x) {
  return real_formula("arctan", x, [](const Array& v) { return arctan2(v, 1); });
}

Array sinh(const Operand& x) {
  return real_formula("sinh", x, [](const Array& v) {
    const Array is_small = abs(v) < 1;
    const Array grown = expm1(where(is_small, v, 0));
    const Array half = half_exp_abs(v);
    return where(is_small, (grown + grown / (grown + 1)) / 2, copysign(half - 0.25 / half, v));
  });
}

Array cosh(const Operand& x) {
  return real_formula("cosh", x, [](const Array& v) {
    const Array half = half_exp_abs(v);
    return half + 0.25 / half;
  });
}

Array arcsinh(const Operand& x) {
  return real_formula("arcsinh", x, [](const Array& v) {
    const Array negative = signbit(v);
    const Array size = where(negative, -v, v);
    const Array is_huge = size > huge;
    const Array u = where(is_huge, 1, size);
    const Array result = where(is_huge, log(where(is_huge, size, 1)) + std::numbers::ln2,
                               log1p(u + u * u / (1 + sqrt(1 + u * u))));
    return where(negative, -result, result);
  });
}

Array arccosh(const Operand& x) {
  return real_formula("arccosh", x, [](const Array& v) {
    const Array is_huge = v > huge;
    const Array excess = where(is_huge, 1, v - 1);
    return where(is_huge, log(v) + std::numbers::ln2,
                 log1p(excess + sqrt(excess) * sqrt(excess + 2)));
  });
}

Array arctanh(const Operand& x) {
  return real_formula("arctanh", x, [](const Array& v) { return (log1p(v) - log1p(-v)) / 2; });
}

Array arctan2(const Operand& a, const Operand& b) {
  const Entry entry("arctan2", a);
  return binary(ir::BinaryKind::atan2, a, b, real_inexact(a, b));
}

Array angle(const Operand& x) {
  const Entry entry("angle", x);
  return arctan2(imag(x), real(x));
}

Array hypot(const Operand& a, const Operand& b) {
  const Entry entry("hypot", a);
  const Promoted type = real_inexact(a, b);
  return convert(abs(complex(convert(a, type), convert(b, type))), type);
}

Array logaddexp(const Operand& a, const Operand& b) {
  const Entry entry("logaddexp", a);
  const auto [x, y] = align(a, b, real_inexact(a, b));
  // Each branch is the whole smooth function, so derivatives of every order hold where x == y.
  const Array x_leads = x > y;
  const Array high = widen(where(x_leads, x, y));
  const Array low = widen(where(x_leads, y, x));
  const Array gap = low - where(isinf(low), 0, high);  // Equal infinities must not give NaN.
  return narrow(high + log1p(exp(gap)), x);
}

}  // namespace gx
