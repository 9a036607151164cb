// What each unary op does to one element.

#include <bit>
#include <cmath>
#include <numbers>

#include "ir/scalar.h"

namespace gx::ir {
namespace {

using enum UnaryKind;
using Wide = long double;

Wide inverse_erf(Wide y) {
  const Wide target = std::abs(y);
  if (!(target < 1)) return target == 1 ? y * INFINITY : NAN;
  // Newton's method. In the tail it solves log(erfc(x)) = log(1 - y), which is well conditioned
  // and nearly a parabola. Both functions are concave, so the steps converge from any start.
  constexpr int steps = 12;
  Wide x = target < 0.5 ? target : std::sqrt(-std::log(1 - target));
  for (int step = 0; step < steps; ++step) {
    const Wide slope = 2 * std::numbers::inv_sqrtpi_v<Wide> * std::exp(-x * x);
    const Wide tail = std::erfc(x);
    x += (target < 0.5 ? target - std::erf(x) : std::log(tail / (1 - target)) * tail) / slope;
  }
  return std::copysign(x, y);
}

/// The functions that are written alike for real and complex numbers.
template <class T>
T analytic(UnaryKind kind, T x) {
  // clang-format off
  switch (kind) {
    case negate: return -x;
    case abs: return std::abs(x);
    case real: return std::real(x);
    case imag: return std::imag(x);
    case sqrt: return std::sqrt(x);
    case rsqrt: return Wide{1} / std::sqrt(x);
    case exp: return std::exp(x);
    case log: return std::log(x);
    case logistic: return Wide{1} / (Wide{1} + std::exp(-x));
    case tanh: return std::tanh(x);
    case sin: return std::sin(x);
    case cos: return std::cos(x);
    case tan: return std::tan(x);
    default: unreachable();
  }
  // clang-format on
}

double of_float(UnaryKind kind, double x) {
  const Wide wide = x;
  // clang-format off
  switch (kind) {
    case sign: return x == 0 || std::isnan(x) ? x : std::copysign(1.0, x);
    case floor: return std::floor(x);
    case ceil: return std::ceil(x);
    case round_nearest_even: return std::nearbyint(x);
    case round_nearest_afz: return std::round(x);
    case sqrt: return std::sqrt(x);  // Through Wide it would round twice.
    case cbrt: return static_cast<double>(std::cbrt(wide));
    case expm1: return static_cast<double>(std::expm1(wide));
    case log1p: return static_cast<double>(std::log1p(wide));
    case erf: return static_cast<double>(std::erf(wide));
    case erfc: return static_cast<double>(std::erfc(wide));
    case erf_inv: return static_cast<double>(inverse_erf(wide));
    default: return static_cast<double>(analytic(kind, wide));
  }
  // clang-format on
}

std::complex<Wide> of_complex(UnaryKind kind, std::complex<Wide> z) {
  const Wide x = z.real();
  const Wide y = z.imag();
  if (kind == sign) return z == Wide{0} ? z : z / std::abs(z);
  if (kind != expm1 && kind != log1p) return analytic(kind, z);
  if (!(std::abs(z) < 0.5)) return kind == expm1 ? std::exp(z) - Wide{1} : std::log(z + Wide{1});
  // Near zero, forms that do not cancel.
  if (kind == log1p) return {std::log1p(x * (2 + x) + y * y) / 2, std::atan2(y, 1 + x)};
  return {std::expm1(x) * std::cos(y) - 2 * std::sin(y / 2) * std::sin(y / 2),
          std::exp(x) * std::sin(y)};
}

std::uint64_t of_integer(UnaryKind kind, const Scalar& x) {
  const int spare = 64 - bit_width(x.dtype());
  const std::uint64_t own_bits = x.bits() << spare >> spare;
  // clang-format off
  switch (kind) {
    case negate: return -x.bits();
    case abs: return x.index() < 0 ? -x.bits() : x.bits();
    case sign: return std::clamp<int64_t>(x.index(), -1, 1);
    case not_: return ~x.bits();
    case popcnt: return std::popcount(own_bits);
    case count_leading_zeros: return std::countl_zero(own_bits) - spare;
    default: unreachable();
  }
  // clang-format on
}

}  // namespace

Scalar compute(UnaryKind kind, const Scalar& x) {
  const DType dtype = x.dtype();
  if (kind == is_finite) return Scalar::boolean(std::isfinite(x.real()));
  if (is_float(dtype)) return Scalar::computed(dtype, of_float(kind, x.real()));
  if (!is_complex(dtype)) return Scalar::wrap(dtype, of_integer(kind, x));
  return Scalar::round(Unary{kind}.infer({dtype}).dtype,
                       Scalar::Complex(of_complex(kind, x.complex())));
}

}  // namespace gx::ir
