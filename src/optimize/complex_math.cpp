#include "optimize/complex_math.h"

#include "ir/math/formula.h"
#include "ir/math/math.h"

namespace gx::optimize {
namespace {

using namespace ir;
using ir::binary;
using ir::compare;
using ir::unary;
using enum UnaryKind;
using enum Comparison;

using math::infinity;
using math::is_infinite;
using math::is_nan;

Value is(Value x, Comparison direction, double c) { return compare(direction, x, full_like(x, c)); }
Value is_zero(Complex z) { return is(z.re, eq, 0) & is(z.im, eq, 0); }
Value is_infinite(Complex z) { return is_infinite(z.re) | is_infinite(z.im); }
Complex real_constant(Value like, double c) { return {full_like(like, c), full_like(like, 0)}; }

/// 1 or -1, also for a zero.
Value sign_bit(Value x) { return select(math::is_negative(x), full_like(x, -1), full_like(x, 1)); }

Complex select(Value condition, Complex a, Complex b) {
  return {ir::select(condition, a.re, b.re), ir::select(condition, a.im, b.im)};
}

/// `bounded * large`, where a zero stays a zero although `large` has overflowed.
Value damp(Value bounded, Value large) {
  return bounded * select(is(bounded, eq, 0), unary(sign, large), large);
}

Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
Complex operator-(Complex z) { return {-z.re, -z.im}; }
Complex operator*(Complex z, Value x) { return {z.re * x, z.im * x}; }
Complex operator*(Complex a, Complex b) {
  return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}
Complex times_i(Complex z) { return {-z.im, z.re}; }
Complex over_i(Complex z) { return {z.im, -z.re}; }
Complex conjugate(Complex z) { return {z.re, -z.im}; }

/// The parts' sizes, in order.
struct Sides {
  explicit Sides(Complex z)
      : large(binary(BinaryKind::maximum, unary(abs, z.re), unary(abs, z.im))),
        small(binary(BinaryKind::minimum, unary(abs, z.re), unary(abs, z.im))),
        ratio(select(compare(eq, large, small), full_like(large, 1), small / large)) {}
  Value large;
  Value small;
  Value ratio;
};

/// An infinite number as a direction, with parts of 0, 1 or -1.
Complex direction_of_infinite(Complex z) {
  const auto part = [](Value x) { return convert(is_infinite(x), x.dtype()) * sign_bit(x); };
  return {part(z.re), part(z.im)};
}

/// Smith's method, and then the cases in which C's annex G asks for an infinity or a zero.
Complex operator/(Complex a, Complex b) {
  const Value is_steep = compare(lt, unary(abs, b.re), unary(abs, b.im));
  const Complex top = select(is_steep, over_i(a), a);
  const Complex bottom = select(is_steep, over_i(b), b);
  const Value slope = bottom.im / bottom.re;
  const Value scale = bottom.re + bottom.im * slope;
  const Complex plain = {(top.re + top.im * slope) / scale, (top.im - top.re * slope) / scale};

  const auto is_bounded = [](Complex z) { return unary(is_finite, z.re) & unary(is_finite, z.im); };
  const Value huge = full_like(scale, infinity);
  Complex limit = select(is_bounded(a) & is_infinite(b),
                         a * conjugate(direction_of_infinite(b)) * full_like(scale, 0), plain);
  limit =
      select(is_infinite(a) & is_bounded(b), direction_of_infinite(a) * conjugate(b) * huge, limit);
  limit = select(is_zero(b), a * (huge * sign_bit(b.re)), limit);
  return select(is_nan(plain.re) & is_nan(plain.im), limit, plain);
}

Complex reciprocal(Complex z) { return real_constant(z.re, 1) / z; }

Complex square_root(Complex z) {
  // A factor of 4 toward 1 keeps the sum below clear of overflow and underflow.
  const Value is_large = is(Sides(z).large, gt, 1);
  const Value unscale = select(is_large, full_like(z.re, 2), full_like(z.re, 0.5));
  const Complex scaled = z * select(is_large, full_like(z.re, 0.25), full_like(z.re, 4));
  const Value major = unary(sqrt, (unary(abs, scaled.re) + magnitude(scaled)) * 0.5) * unscale;
  const Value minor = z.im / (major * 2);
  Complex root = select(is(z.re, lt, 0), Complex{unary(abs, minor), major * sign_bit(z.im)},
                        Complex{major, minor});
  root = select(is_zero(z), Complex{major, z.im}, root);
  return select(is_infinite(z.im), Complex{full_like(z.re, infinity), z.im}, root);
}

Complex exponential(Complex z) {
  // exp(re) may overflow where its product with a sine does not, so it is then applied in halves.
  const Value overflows = is(z.re, gt, z.re.dtype() == float32 ? 88.72 : 709.78);
  const Value first = unary(exp, select(overflows, z.re * 0.5, z.re));
  const Value second = select(overflows, first, full_like(first, 1));
  const auto scale = [&](Value x) { return select(is(x, eq, 0), x, x * first * second); };
  return {scale(unary(cos, z.im)), scale(unary(sin, z.im))};
}

Complex exponential_minus_one(Complex z) {
  const Complex far = exponential(z);
  const Value half_sine = unary(sin, z.im * 0.5);
  const Value near = unary(expm1, z.re) * unary(cos, z.im) - half_sine * half_sine * 2;
  return {select(is(z.re, gt, 1), far.re + -1, near), far.im};
}

Complex logarithm(Complex z) {
  const auto [large, small, ratio] = Sides(z);
  const Value far = unary(log, large) + unary(log1p, ratio * ratio) * 0.5;
  const Value near = unary(log1p, (large + -1) * (large + 1) + small * small) * 0.5;
  const Value re = select(is(large, gt, 0.5) & is(large, lt, 2), near, far);
  return {select(is_infinite(z), full_like(re, infinity), re),
          binary(BinaryKind::atan2, z.im, z.re)};
}

Complex logarithm_of_one_plus(Complex z) {
  const Complex far = logarithm({z.re + 1, z.im});
  const Value near = unary(log1p, z.re * (z.re + 2) + z.im * z.im) * 0.5;
  return {select(is(Sides(z).large, lt, 0.5), near, far.re), far.im};
}

/// Kahan, "Branch cuts for complex elementary functions" (1987).
Complex hyperbolic_tangent(Complex z) {
  constexpr double saturation = 20;  // From here on tanh is 1 in float64.
  const Value t = unary(tan, z.im);
  const Value s = math::sinh(z.re);
  const Value secant_squared = t * t + 1;
  const Value bottom = secant_squared * s * s + 1;
  const Complex near = {secant_squared * unary(sqrt, s * s + 1) * s / bottom, t / bottom};
  const Value distance = unary(abs, z.re);
  const Complex far = {unary(sign, z.re), t / secant_squared * 4 * unary(exp, distance * -2)};
  // At an infinite angle only an infinite distance has a limit.
  const Value has_angle = unary(is_finite, z.im);
  const Complex limit = {far.re, full_like(t, 0)};
  return select(is_infinite(z.re) & unary(not_, has_angle), limit,
                select(is(distance, gt, saturation) & has_angle, far, near));
}

Complex power(Complex base, Complex exponent) {
  const Complex plain = exponential(exponent * logarithm(base));
  const Value vanishes = is_zero(base) & is(exponent.re, gt, 0);
  return select(is_zero(exponent), real_constant(base.re, 1),
                select(vanishes, real_constant(base.re, 0), plain));
}

}  // namespace

Value magnitude(Complex z) {
  const auto [large, small, ratio] = Sides(z);
  return select(is_infinite(z), full_like(large, infinity), large * unary(sqrt, ratio * ratio + 1));
}

Value compare(Comparison direction, Complex a, Complex b) {
  const Value re = compare(direction, a.re, b.re);
  const Value im = compare(direction, a.im, b.im);
  if (direction == eq) return re & im;
  if (direction == ne) return re | im;
  return select(compare(eq, a.re, b.re), im, re);
}

Complex unary(UnaryKind kind, Complex z) {
  switch (kind) {
    case negate:
      return -z;
    case sign:
      return select(is_zero(z), z, Complex{z.re / magnitude(z), z.im / magnitude(z)});
    case sqrt:
      return square_root(z);
    case rsqrt:
      return reciprocal(square_root(z));
    case exp:
      return exponential(z);
    case expm1:
      return exponential_minus_one(z);
    case log:
      return logarithm(z);
    case log1p:
      return logarithm_of_one_plus(z);
    case logistic:
      return reciprocal(real_constant(z.re, 1) + exponential(-z));
    case tanh:
      return hyperbolic_tangent(z);
    case sin:
      return {damp(unary(sin, z.re), math::cosh(z.im)), damp(unary(cos, z.re), math::sinh(z.im))};
    case cos:
      return {damp(unary(cos, z.re), math::cosh(z.im)), -damp(unary(sin, z.re), math::sinh(z.im))};
    case tan:
      return over_i(hyperbolic_tangent(times_i(z)));
    default:
      unreachable();
  }
}

Complex binary(BinaryKind kind, Complex a, Complex b) {
  switch (kind) {
    case BinaryKind::add:
      return a + b;
    case BinaryKind::subtract:
      return {a.re - b.re, a.im - b.im};
    case BinaryKind::multiply:
      return a * b;
    case BinaryKind::divide:
      return a / b;
    case BinaryKind::power:
      return power(a, b);
    case BinaryKind::maximum:
      return select(compare(gt, a, b), a, b);
    case BinaryKind::minimum:
      return select(compare(lt, a, b), a, b);
    default:
      unreachable();
  }
}

}  // namespace gx::optimize
