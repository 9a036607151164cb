#pragma once

#include <limits>
#include <span>

#include "ir/build.h"

// Lets a function of arrays be written as its formula. A C++ number takes the other operand's type.
namespace gx::ir {

inline Value operator+(Value x, double c) { return x + full_like(x, c); }
inline Value operator+(double c, Value x) { return full_like(x, c) + x; }
inline Value operator-(Value x, double c) { return x - full_like(x, c); }
inline Value operator-(double c, Value x) { return full_like(x, c) - x; }
inline Value operator*(Value x, double c) { return x * full_like(x, c); }
inline Value operator*(double c, Value x) { return full_like(x, c) * x; }
inline Value operator/(Value x, double c) { return x / full_like(x, c); }
inline Value operator/(double c, Value x) { return full_like(x, c) / x; }

inline Value operator&(Value a, Value b) { return binary(BinaryKind::and_, a, b); }
inline Value operator|(Value a, Value b) { return binary(BinaryKind::or_, a, b); }
inline Value operator~(Value x) { return unary(UnaryKind::not_, x); }

}  // namespace gx::ir

namespace gx::ir::math {

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

inline Value less(Value a, Value b) { return compare(Comparison::lt, a, b); }
inline Value less(Value x, double c) { return less(x, full_like(x, c)); }
inline Value greater(Value x, double c) { return less(full_like(x, c), x); }
inline Value equal(Value a, Value b) { return compare(Comparison::eq, a, b); }
inline Value equal(Value x, double c) { return equal(x, full_like(x, c)); }
inline Value where(Value condition, Value a, Value b) { return select(condition, a, b); }
inline Value where(Value condition, double c, Value x) {
  return select(condition, full_like(x, c), x);
}
inline Value where(Value condition, Value x, double c) {
  return select(condition, x, full_like(x, c));
}

inline Value abs(Value x) { return unary(UnaryKind::abs, x); }
inline Value floor(Value x) { return unary(UnaryKind::floor, x); }
inline Value sqrt(Value x) { return unary(UnaryKind::sqrt, x); }
inline Value exp(Value x) { return unary(UnaryKind::exp, x); }
inline Value expm1(Value x) { return unary(UnaryKind::expm1, x); }
inline Value log(Value x) { return unary(UnaryKind::log, x); }
inline Value log1p(Value x) { return unary(UnaryKind::log1p, x); }
inline Value sin(Value x) { return unary(UnaryKind::sin, x); }
inline Value cos(Value x) { return unary(UnaryKind::cos, x); }
inline Value tan(Value x) { return unary(UnaryKind::tan, x); }
inline Value real(Value z) { return unary(UnaryKind::real, z); }
inline Value imag(Value z) { return unary(UnaryKind::imag, z); }
inline Value complex(Value re, Value im) { return binary(BinaryKind::complex, re, im); }
inline Value atan2(Value y, Value x) { return binary(BinaryKind::atan2, y, x); }
inline Value power(Value a, Value b) { return binary(BinaryKind::power, a, b); }

inline Value is_nan(Value x) { return compare(Comparison::ne, x, x); }
inline Value is_infinite(Value x) { return equal(abs(x), infinity); }
/// Whether the sign bit of a float32 or float64 is set, as it is in -0.
inline Value is_negative(Value x) {
  return less(emit(Bitcast{signed_type(itemsize(x.dtype()))}, x), 0);
}
inline Value negate_if(Value condition, Value x) { return where(condition, -x, x); }

/// The coefficients start with that of x^0.
inline Value polynomial(Value x, std::span<const double> coefficients) {
  Value total = full_like(x, coefficients.back());
  for (size_t i = coefficients.size() - 1; i > 0; --i) total = total * x + coefficients[i - 1];
  return total;
}

}  // namespace gx::ir::math
