// The hyperbolic and the inverse functions. The real ones keep the branch that is not taken finite,
// so that their derivatives are.

#include <cmath>
#include <numbers>

#include "base/float_format.h"
#include "ir/math/formula.h"
#include "ir/math/math.h"

namespace gx::ir::math {
namespace {

using std::numbers::ln2;

/// Beyond this, x^2 + 1 rounds to x^2 in every type.
constexpr double huge = 1e9;

struct Parts {
  Value re;
  Value im;

  Parts swapped() const { return {im, re}; }
  Value joined() const { return complex(re, im); }
  Value larger() const { return binary(BinaryKind::maximum, abs(re), abs(im)); }
  Value is_infinite() const { return math::is_infinite(re) | math::is_infinite(im); }
  Value is_huge() const { return greater(larger(), huge) | is_infinite(); }
};

Parts parts_of(Value z) { return {real(z), imag(z)}; }

Value apply(Value x, Value (*of_real)(Value), Parts (*of_complex)(Parts)) {
  if (is_complex(x.dtype())) return of_complex(parts_of(x)).joined();
  return convert(of_real(convert(x, arithmetic_type(x.dtype()))), x.dtype());
}

/// sqrt(1 - x^2), without cancellation near |x| = 1.
Value complement(Value x) { return sqrt((1 - x) * (1 + x)); }

/// exp(|x|) / 2, which is finite wherever cosh is.
Value half_exp_abs(Value x) {
  const Value size = abs(x);
  const Value in_halves = greater(size, std::log(float_format(x.dtype()).largest()) - 1);
  const Value factor = exp(where(in_halves, size / 2, size));
  return factor / 2 * where(in_halves, factor, 1);
}

Value real_sinh(Value x) {
  const Value is_small = less(abs(x), 1);
  const Value negative = is_negative(x);
  const Value grown = expm1(where(is_small, negate_if(negative, x), 0));
  const Value half = half_exp_abs(x);
  const Value near = grown - grown * grown / (grown + 1) / 2;
  return negate_if(negative, where(is_small, near, half - 0.25 / half));
}

Value real_cosh(Value x) {
  const Value half = half_exp_abs(x);
  return half + 0.25 / half;
}

Value real_asinh(Value x) {
  const Value negative = is_negative(x);
  const Value size = negate_if(negative, x);
  const Value is_huge = greater(size, huge);
  const Value u = where(is_huge, 1, size);
  const Value near = log1p(u + u * u / (1 + sqrt(1 + u * u)));
  return negate_if(negative, where(is_huge, log(where(is_huge, size, 1)) + ln2, near));
}

Value real_acosh(Value x) {
  const Value is_huge = greater(x, huge);
  const Value excess = where(is_huge, 1, x - 1);
  return where(is_huge, log(x) + ln2, log1p(excess + sqrt(excess) * sqrt(excess + 2)));
}

/// asin(z) is atan2(re, `adjacent`) + i `height`, and the other inverses of a sine or a cosine
/// follow from these two. Kahan, "Branch cuts for complex elementary functions" (1987).
struct Arc {
  explicit Arc(Parts z) {
    const Parts below = parts_of(sqrt(complex(1 - z.re, -z.im)));
    const Parts above = parts_of(sqrt(complex(1 + z.re, z.im)));
    const Value is_huge = z.is_huge();
    adjacent = where(is_huge, abs(z.im), below.re * above.re - below.im * above.im);

    const Value far = negate_if(is_negative(z.im), real(log(z.joined())) + ln2);
    height = where(is_huge, far, real_asinh(below.re * above.im - below.im * above.re));
    // Beside the real axis the roots' imaginary parts may underflow, but the height is linear.
    height = where(less(abs(z.im) * huge, 1 - abs(z.re)), z.im / adjacent, height);
  }

  Value adjacent;
  Value height;
};

Parts complex_asin(Parts z) {
  const Arc arc(z);
  return {atan2(z.re, arc.adjacent), arc.height};
}

Parts complex_acos(Parts z) {
  const Arc arc(z);
  return {atan2(arc.adjacent, z.re), -arc.height};
}

Parts complex_acosh(Parts z) {
  const Parts arc = complex_acos(z);
  return {abs(arc.im), negate_if(is_negative(z.im), arc.re)};
}

Parts complex_atanh(Parts z) {
  const Value x = abs(z.re);
  const Value y = abs(z.im);
  Value re = log1p(4 * x / ((1 - x) * (1 - x) + y * y)) / 4;
  const Value im = atan2(2 * y, (1 - x) * (1 + x) - y * y) / 2;
  // Beside the pole y * y underflows, and far from it the function is 1 / z + i pi / 2.
  re = where(equal(x, 1) & less(y, 1 / huge), (ln2 - log(y)) / 2, re);
  const Value size = abs(z.joined());
  re = where(z.is_huge(), where(z.is_infinite(), 0, x / size / size), re);
  const Value limit = std::numbers::pi / 2 - where(z.is_infinite(), 0, y / size / size);
  return {negate_if(is_negative(z.re), re),
          negate_if(is_negative(z.im), where(z.is_huge(), limit, im))};
}

}  // namespace

// An odd function and its hyperbolic twin differ by an exchange of the parts, before and after.

Value sinh(Value x) {
  return apply(x, real_sinh, [](Parts z) { return parts_of(sin(z.swapped().joined())).swapped(); });
}

Value cosh(Value x) {
  return apply(x, real_cosh, [](Parts z) { return parts_of(cos(complex(-z.im, z.re))); });
}

Value asin(Value x) {
  return apply(x, [](Value v) { return atan2(v, complement(v)); }, complex_asin);
}

Value acos(Value x) {
  return apply(x, [](Value v) { return atan2(complement(v), v); }, complex_acos);
}

Value atan(Value x) {
  return apply(
      x, [](Value v) { return atan2(v, full_like(v, 1)); },
      [](Parts z) { return complex_atanh(z.swapped()).swapped(); });
}

Value asinh(Value x) {
  return apply(x, real_asinh, [](Parts z) { return complex_asin(z.swapped()).swapped(); });
}

Value acosh(Value x) { return apply(x, real_acosh, complex_acosh); }

Value atanh(Value x) {
  return apply(x, [](Value v) { return (log1p(v) - log1p(-v)) / 2; }, complex_atanh);
}

Value square(Value x) {
  if (!is_complex(x.dtype())) return x * x;
  const auto [re, im] = parts_of(x);
  const Value cancels = equal(abs(re), abs(im)) & ~is_infinite(re);
  return complex(where(cancels, 0, (re - im) * (re + im)), 2 * (re * im));
}

}  // namespace gx::ir::math
