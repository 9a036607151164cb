// Each function steps its argument up, by a recurrence, to where an asymptotic series holds.

#include <array>
#include <cmath>
#include <numbers>

#include "ir/axes.h"
#include "ir/math/formula.h"
#include "ir/math/math.h"

namespace gx::ir::math {
namespace {

using std::numbers::pi;

/// From here on, the series in Bernoulli numbers are exact in float64.
constexpr int far_enough = 10;

/// B(2), B(4) and so on.
constexpr std::array bernoulli = {1.0 / 6,       -1.0 / 30,      1.0 / 42, -1.0 / 30,
                                  5.0 / 66,      -691.0 / 2730,  7.0 / 6,  -3617.0 / 510,
                                  43867.0 / 798, -174611.0 / 330};

/// B(n) / divisor(n) for n = 2, 4 and so on.
constexpr auto bernoulli_over(double (*divisor)(double n)) {
  std::array coefficients = bernoulli;
  for (double n = 0; double& coefficient : coefficients) coefficient /= divisor(n += 2);
  return coefficients;
}

constexpr std::array stirling_series = bernoulli_over([](double n) { return n * (n - 1); });
constexpr std::array digamma_series = bernoulli_over([](double n) { return n; });

Value wide(Value x) { return convert(x, float64); }
Value is_whole(Value x) { return equal(x, floor(x)); }
Value is_even(Value x) { return is_whole(x / 2); }
Value is_pole(Value x) { return is_whole(x) & ~greater(x, 0); }
/// pi x, less the nearest multiple of pi.
Value reduced_angle(Value x) { return pi * (x - unary(UnaryKind::round_nearest_even, x)); }

/// What Stirling's formula leaves out.
Value stirling_rest(Value x) { return polynomial(1 / (x * x), stirling_series) / x; }

/// stirling_rest(base + offset) - stirling_rest(base), by a divided difference, which cancels
/// nothing.
Value stirling_change(Value base, Value offset) {
  const Value u = 1 / (base + offset);
  const Value v = 1 / base;
  Value value = full_like(u, 0);
  Value slope = value;
  for (size_t i = stirling_series.size(); i-- > 0;) {
    slope = slope * (v * v) + value;
    value = value * (u * u) + stirling_series[i];
  }
  return -offset * u * v * (value + v * (u + v) * slope);
}

/// Taken as a difference from the nearer of the zeros 1 and 2, it stays accurate beside them.
Value small_lgamma(Value x) {
  const Value zero = where(less(x, 1.5), 1, full_like(x, 2));
  const Value offset = x - zero;
  Value product_less_one = full_like(x, 0);
  for (int k = 0; k < far_enough; ++k) {
    const Value step = offset / (zero + k);
    product_less_one = product_less_one + step * (1 + product_less_one);
  }
  const Value base = zero + far_enough;
  const Value rise = (base - 0.5) * log1p(offset / base) + offset * (log(base + offset) - 1);
  return rise - log1p(product_less_one) + stirling_change(base, offset);
}

Value positive_lgamma(Value x) {
  const Value large = (x - 0.5) * (log(x) - 1) + (std::log(2 * pi) - 1) / 2 + stirling_rest(x);
  return where(less(x, far_enough), small_lgamma(x), large);
}

/// q, q + 1 and so on, along a new last axis.
Value steps_from(Value q) {
  const Value repeated = insert_axis(q, q.rank(), far_enough);
  return repeated + emit(Iota{repeated.type(), q.rank()});
}

Value positive_digamma(Value x) {
  const Value far = x + far_enough;
  Value rest = polynomial(1 / (far * far), digamma_series) / (far * far) + 0.5 / far;
  for (int k = far_enough - 1; k >= 0; --k) rest = rest + 1 / (x + k);
  return log(far) - rest;
}

/// By the Euler-Maclaurin formula.
Value positive_zeta(Value s, Value q) {
  const Value first_terms =
      sum(power(steps_from(q), insert_axis(-s, s.rank(), far_enough)), {q.rank()});
  const Value far = q + far_enough;
  Value series = full_like(q, 0.5);
  Value factor = s / far / 2;
  for (double n = 0; const double number : bernoulli) {
    n += 2;
    series = series + number * factor;
    factor = factor * (s + (n - 1)) * (s + n) / (far * far * ((n + 1) * (n + 2)));
  }
  const Value scale = power(far, 1 - s);
  return first_terms + where(equal(scale, 0), 0, scale * (1 / (s - 1) + series / far));
}

}  // namespace

Value lgamma(Value x) {
  const Value v = wide(x);
  const Value reflects = less(v, 0.5);
  const Value direct = positive_lgamma(where(reflects, 1 - v, v));
  const Value reflected = -log(abs(sin(reduced_angle(v))) / pi) - direct;
  return convert(where(is_infinite(v), infinity, where(reflects, reflected, direct)), x.dtype());
}

Value digamma(Value x) {
  const Value v = wide(x);
  const Value reflects = less(v, 0);
  const Value direct = positive_digamma(where(reflects, 1 - v, v));
  const Value result = where(reflects, direct - pi / tan(reduced_angle(v)), direct);
  return convert(where(is_pole(v), not_a_number, result), x.dtype());
}

Value polygamma(Value order, Value x) {
  const Value n = wide(order);
  const Value size = exp(lgamma(n + 1)) * zeta(n + 1, wide(x));
  const Value result = where(equal(n, 0), digamma(wide(x)), negate_if(is_even(n), size));
  return convert(where(is_whole(n) & ~less(n, 0), result, not_a_number), x.dtype());
}

Value zeta(Value s, Value q) {
  const DType dtype = q.dtype();
  s = wide(s);
  q = wide(q);
  // Under a negative q, the terms below zero mirror a stretch of another series.
  const Value crosses_zero = less(q, 0);
  const Value start = where(crosses_zero, q - floor(q), q);
  const Value mirrored = positive_zeta(s, floor(q) + 1 - q) - positive_zeta(s, 1 - q);
  const Value below = where(is_whole(s), negate_if(~is_even(s), mirrored), not_a_number);
  Value result = positive_zeta(s, start) + where(crosses_zero, below, 0);
  result = where(is_pole(q), where(is_even(s), infinity, full_like(q, not_a_number)), result);
  return convert(where(equal(s, 1), infinity, where(less(s, 1), not_a_number, result)), dtype);
}

Value bessel_i1e(Value x) {
  constexpr double crossover = 20;
  std::array<double, 36> rising = {0.5};
  for (size_t k = 1; k < rising.size(); ++k)
    rising[k] = rising[k - 1] / static_cast<double>(4 * k * (k + 1));
  std::array<double, 26> falling = {1 / std::sqrt(2 * pi)};
  for (size_t k = 1; k < falling.size(); ++k) {
    const auto odd = static_cast<double>(2 * k - 1);
    falling[k] = falling[k - 1] * (odd * odd - 4) / (4 * (odd + 1));
  }
  const Value v = wide(x);
  const Value size = abs(v);
  const Value near = v * polynomial(v * v, rising) * exp(-size);
  const Value far = negate_if(less(v, 0), polynomial(1 / size, falling) / sqrt(size));
  return convert(where(less(size, crossover), near, far), x.dtype());
}

}  // namespace gx::ir::math
