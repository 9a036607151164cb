#pragma once

#include <gradix/array.h>

// Functions of each element. Operands broadcast as in NumPy and promote as in JAX.
namespace gx {

/// The type that arrays of these two types are promoted to.
DType promote_types(DType a, DType b);

Array negative(const Operand& x);
Array abs(const Operand& x);
Array sign(const Operand& x);
Array square(const Operand& x);
Array floor(const Operand& x);
Array ceil(const Operand& x);
Array trunc(const Operand& x);
/// Halves go to the even neighbour.
Array round(const Operand& x);
Array add(const Operand& a, const Operand& b);
Array subtract(const Operand& a, const Operand& b);
Array multiply(const Operand& a, const Operand& b);
Array divide(const Operand& a, const Operand& b);
Array floor_divide(const Operand& a, const Operand& b);
/// Has the sign of `b`, whereas `fmod` has that of `a`.
Array remainder(const Operand& a, const Operand& b);
Array fmod(const Operand& a, const Operand& b);
/// A C++ integer as the exponent is computed by multiplication.
Array power(const Operand& a, const Operand& b);
Array maximum(const Operand& a, const Operand& b);
Array minimum(const Operand& a, const Operand& b);
Array copysign(const Operand& a, const Operand& b);
Array clip(const Operand& x, const Operand& low, const Operand& high);
Array where(const Operand& condition, const Operand& a, const Operand& b);

// These turn 64-bit integers into float64, and other integers into float32.
Array reciprocal(const Operand& x);
Array sqrt(const Operand& x);
Array rsqrt(const Operand& x);
Array cbrt(const Operand& x);
Array exp(const Operand& x);
Array exp2(const Operand& x);
Array expm1(const Operand& x);
Array log(const Operand& x);
Array log2(const Operand& x);
Array log10(const Operand& x);
Array log1p(const Operand& x);
Array sin(const Operand& x);
Array cos(const Operand& x);
Array tan(const Operand& x);
Array arcsin(const Operand& x);
Array arccos(const Operand& x);
Array arctan(const Operand& x);
Array sinh(const Operand& x);
Array cosh(const Operand& x);
Array tanh(const Operand& x);
Array arcsinh(const Operand& x);
Array arccosh(const Operand& x);
Array arctanh(const Operand& x);
Array erf(const Operand& x);
Array erfc(const Operand& x);
Array erfinv(const Operand& x);
Array arctan2(const Operand& a, const Operand& b);
Array hypot(const Operand& a, const Operand& b);
Array logaddexp(const Operand& a, const Operand& b);

Array real(const Operand& x);
Array imag(const Operand& x);
Array conj(const Operand& x);
Array angle(const Operand& x);
Array complex(const Operand& real, const Operand& imag);

Array equal(const Operand& a, const Operand& b);
Array not_equal(const Operand& a, const Operand& b);
Array less(const Operand& a, const Operand& b);
Array less_equal(const Operand& a, const Operand& b);
Array greater(const Operand& a, const Operand& b);
Array greater_equal(const Operand& a, const Operand& b);
Array isnan(const Operand& x);
Array isinf(const Operand& x);
Array isfinite(const Operand& x);
Array signbit(const Operand& x);
/// Whether |a - b| <= atol + rtol * |b|.
Array isclose(const Operand& a, const Operand& b, double rtol = 1e-5, double atol = 1e-8);

Array logical_not(const Operand& x);
Array logical_and(const Operand& a, const Operand& b);
Array logical_or(const Operand& a, const Operand& b);
Array logical_xor(const Operand& a, const Operand& b);
Array invert(const Operand& x);
Array bitwise_and(const Operand& a, const Operand& b);
Array bitwise_or(const Operand& a, const Operand& b);
Array bitwise_xor(const Operand& a, const Operand& b);
Array left_shift(const Operand& a, const Operand& b);
Array right_shift(const Operand& a, const Operand& b);
/// Rereads the bytes. A narrower type adds a last axis; a wider type removes it.
Array bitcast(const Operand& x, DType dtype);

}  // namespace gx
