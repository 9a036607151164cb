#include "array/expected.h"

// The expected values are those of NumPy, JAX and Optax.
namespace gx {
namespace {

using namespace expected;

TEST(Elementwise, OperatorsBroadcast) {
  const Array a = counting({2, 1});
  const Array b = array({1, 2, 4});
  EXPECT_TRUE(holds(a + b, "int32[2,3]", {1, 2, 4, 2, 3, 5}));
  EXPECT_TRUE(holds(a - b * 2, "int32[2,3]", {-2, -4, -8, -1, -3, -7}));
  EXPECT_TRUE(holds(-a / b, "float32[2,3]", {0, 0, 0, -1, -0.5, -0.25}));
  EXPECT_TRUE(holds((b << a) | (b >> 1), "int32[2,3]", {1, 3, 6, 2, 5, 10}));
  EXPECT_TRUE(holds((~b & 6) ^ a, "int32[2,3]", {6, 4, 2, 7, 5, 3}));
  EXPECT_TRUE(holds((a < b - 1) != (a >= 1), "bool[2,3]", {0, 1, 1, 1, 1, 0}));
  EXPECT_TRUE(holds(where(a, b, 0.5), "float32[2,3]", {0.5, 0.5, 0.5, 1, 2, 4}));
  EXPECT_TRUE(holds(clip(b, a + 1, 3), "int32[2,3]", {1, 2, 3, 2, 2, 3}));
}

TEST(Elementwise, CompoundAssignmentLeavesCopiesAlone) {
  const Array before = counting({3});
  Array x = before;
  x += 2;
  x *= x;
  x /= 2;
  EXPECT_TRUE(holds(x, "float32[3]", {2, 4.5, 8}));
  EXPECT_TRUE(holds(before, "int32[3]", {0, 1, 2}));
}

TEST(Elementwise, DivisionRoundsDown) {
  const Array a = array({7, -7, 7, -7, 6});
  const Array b = array({2, 2, -2, -2, -3});
  EXPECT_TRUE(holds(floor_divide(a, b), "int32[5]", {3, -4, -4, 3, -2}));
  EXPECT_TRUE(holds(a % b, "int32[5]", {1, 1, -1, -1, 0}));
  EXPECT_TRUE(holds(fmod(a, b), "int32[5]", {1, -1, 1, -1, 0}));
  EXPECT_TRUE(holds(a % 0, "int32[5]", {0, 0, 0, 0, 0}));
  EXPECT_TRUE(holds(floor_divide(a * 0.5, b), "float32[5]", {1, -2, -2, 1, -1}));
  EXPECT_TRUE(holds(floor_divide(array({1.0F, -1.0F}), 0.1), "float32[2]", {9, -10}));
  EXPECT_TRUE(holds(floor_divide(array({1.0F, -1.0F}), 0), "float32[2]", {inf, -inf}));
  EXPECT_TRUE(holds((a * 0.5) % b, "float32[5]", {1.5, 0.5, -0.5, -1.5, 0}));
}

TEST(Elementwise, Powers) {
  const Array x = array({-2, 0, 3});
  EXPECT_TRUE(holds(power(x, 0), "int32[3]", {1, 1, 1}));
  EXPECT_TRUE(holds(power(x, 5), "int32[3]", {-32, 0, 243}));
  EXPECT_TRUE(holds(power(x, array({3, 0, 2})), "int32[3]", {-8, 1, 9}));
  EXPECT_TRUE(holds(power(x * 1.0, -2), "float32[3]", {0.25, inf, 0.11111111}));
  EXPECT_TRUE(holds(power(x, 0.5), "float32[3]", {expected::nan, 0, 1.7320508}));
}

TEST(Elementwise, RoundingAndSigns) {
  const Array x = array({-2.5, -0.5, 0.0, 1.5, 2.75, inf, expected::nan}, float32);
  EXPECT_TRUE(holds(floor(x), "float32[7]", {-3, -1, 0, 1, 2, inf, expected::nan}));
  EXPECT_TRUE(holds(ceil(x), "float32[7]", {-2, 0, 0, 2, 3, inf, expected::nan}));
  EXPECT_TRUE(holds(round(x), "float32[7]", {-2, 0, 0, 2, 3, inf, expected::nan}));
  EXPECT_TRUE(holds(trunc(x), "float32[7]", {-2, 0, 0, 1, 2, inf, expected::nan}));
  EXPECT_TRUE(holds(sign(x), "float32[7]", {-1, -1, 0, 1, 1, 1, expected::nan}));
  EXPECT_TRUE(holds(abs(x), "float32[7]", {2.5, 0.5, 0, 1.5, 2.75, inf, expected::nan}));
  EXPECT_TRUE(holds(isnan(x), "bool[7]", {0, 0, 0, 0, 0, 0, 1}));
  EXPECT_TRUE(holds(isinf(x), "bool[7]", {0, 0, 0, 0, 0, 1, 0}));
  EXPECT_TRUE(holds(isfinite(x), "bool[7]", {1, 1, 1, 1, 1, 0, 0}));
  EXPECT_TRUE(holds(signbit(x), "bool[7]", {1, 1, 0, 0, 0, 0, 0}));
  EXPECT_TRUE(holds(maximum(x, 0), "float32[7]", {0, 0, 0, 1.5, 2.75, inf, expected::nan}));
  EXPECT_TRUE(holds(copysign(3, x), "float32[7]", {-3, -3, 3, 3, 3, 3, 3}));
  EXPECT_TRUE(holds(isclose(x, x + 1e-6), "bool[7]", {1, 1, 0, 1, 1, 1, 0}));
}

TEST(Elementwise, Transcendentals) {
  const Array x = array({-0.999F, 1e-5F, 0.5F});
  EXPECT_TRUE(holds(exp(x), "float32[3]", {0.36824751, 1.00001, 1.6487212}));
  EXPECT_TRUE(holds(exp2(x), "float32[3]", {0.50034666, 1.0000069, 1.4142135}));
  EXPECT_TRUE(holds(expm1(x), "float32[3]", {-0.63175249, 1.000005e-05, 0.64872128}));
  EXPECT_TRUE(holds(log1p(x), "float32[3]", {-6.9077682, 9.9999497e-06, 0.4054651}));
  EXPECT_TRUE(holds(sin(x), "float32[3]", {-0.84093028, 9.9999997e-06, 0.47942555}));
  EXPECT_TRUE(holds(cos(x), "float32[3]", {0.54114348, 1, 0.87758255}));
  EXPECT_TRUE(holds(tan(x), "float32[3]", {-1.5539876, 9.9999997e-06, 0.5463025}));
  EXPECT_TRUE(holds(arcsin(x), "float32[3]", {-1.5260715, 9.9999997e-06, 0.52359879}));
  EXPECT_TRUE(holds(arccos(x), "float32[3]", {3.0968678, 1.5707864, 1.0471976}));
  EXPECT_TRUE(holds(arctan(x), "float32[3]", {-0.78489792, 9.9999997e-06, 0.4636476}));
  EXPECT_TRUE(holds(tanh(x), "float32[3]", {-0.76117384, 9.9999997e-06, 0.46211717}));
  EXPECT_TRUE(holds(arctanh(x), "float32[3]", {-3.8002076, 9.9999997e-06, 0.54930615}));
  EXPECT_TRUE(holds(cbrt(x), "float32[3]", {-0.99966657, 0.021544347, 0.79370052}));
  EXPECT_TRUE(holds(reciprocal(x), "float32[3]", {-1.001001, 100000, 2}));
  EXPECT_TRUE(holds(erf(x), "float32[3]", {-0.84228528, 1.1283792e-05, 0.52049989}));
  EXPECT_TRUE(holds(erfc(x), "float32[3]", {1.8422853, 0.99998873, 0.47950011}));
  EXPECT_TRUE(holds(erfinv(x), "float32[3]", {-2.3267562, 8.8622692e-06, 0.47693628}));
  const Array y = array({0.0F, 0.25F, 1.0001F, 1000.0F, 1e30F});
  EXPECT_TRUE(holds(sqrt(y), "float32[5]", {0, 0.5, 1.0000499, 31.622776, 9.9999999e+14}));
  EXPECT_TRUE(holds(log(y), "float32[5]", {-inf, -1.3862944, 0.0001000116, 6.9077554, 69.077553}));
  EXPECT_TRUE(holds(log2(y), "float32[5]", {-inf, -2, 0.00014428623, 9.9657841, 99.657845}));
  EXPECT_TRUE(holds(log10(y), "float32[5]", {-inf, -0.60206002, 4.3434484e-05, 3, 30}));
  EXPECT_TRUE(holds(arccosh(y), "float32[5]",
                    {expected::nan, expected::nan, 0.014143191, 7.6009021, 69.770699}));
}

TEST(Elementwise, FormulasSurviveExtremeArguments) {
  const Array x = array({-89.0F, -1e-6F, 0.0F, 3.0F, 1e30F});
  EXPECT_TRUE(holds(sinh(x), "float32[5]", {-2.2448064e+38, -1e-06, 0, 10.017875, inf}));
  EXPECT_TRUE(holds(cosh(x), "float32[5]", {2.2448064e+38, 1, 1, 10.067662, inf}));
  EXPECT_TRUE(holds(arcsinh(x), "float32[5]", {-5.1818151, -1e-06, 0, 1.8184465, 69.770699}));
  EXPECT_TRUE(
      holds(hypot(x, x), "float32[5]", {125.86501, 1.4142136e-06, 0, 4.2426405, 1.4142135e+30}));
  EXPECT_TRUE(holds(logaddexp(x, 3), "float32[5]", {3, 3.0485873, 3.0485873, 3.6931472, 1e+30}));
  EXPECT_TRUE(holds(logaddexp(array({inf, -inf, inf, 1.0}), array({inf, -inf, -inf, -inf})),
                    "float64[4]", {inf, -inf, inf, 1}));
}

TEST(Elementwise, FormulasHaveSmoothDerivativesAtZero) {
  const Array zero = array(0.0F);
  EXPECT_TRUE(holds(grad(sinh)(zero), "float32[]", {1}));
  EXPECT_TRUE(holds(grad(cosh)(zero), "float32[]", {0}));
  EXPECT_TRUE(holds(grad(grad(cosh))(zero), "float32[]", {1}));
  EXPECT_TRUE(holds(grad(arcsinh)(zero), "float32[]", {1}));
  EXPECT_TRUE(holds(grad(arcsin)(zero), "float32[]", {1}));
  EXPECT_TRUE(holds(grad(grad(logaddexp))(zero, zero), "float32[]", {0.25}));
}

TEST(Elementwise, ComplexParts) {
  const Array z = complex(array({3.0F, 0.0F}), array({4.0F, -1.0F}));
  EXPECT_TRUE(holds(real(z), "float32[2]", {3, 0}));
  EXPECT_TRUE(holds(imag(z), "float32[2]", {4, -1}));
  EXPECT_TRUE(holds(conj(z), "complex64[2]", {3, -4, 0, 1}));
  EXPECT_TRUE(holds(abs(z), "float32[2]", {5, 1}));
  EXPECT_TRUE(holds(angle(z), "float32[2]", {0.92729521, -1.5707964}));
  EXPECT_TRUE(holds(z * std::complex<double>(0, 2), "complex64[2]", {-8, 6, 2, 0}));
}

TEST(Elementwise, Bools) {
  const Array a = array({false, false, true, true});
  const Array b = array({0, 2, 0, 3});
  EXPECT_TRUE(holds(logical_and(a, b), "bool[4]", {0, 0, 0, 1}));
  EXPECT_TRUE(holds(logical_or(a, b), "bool[4]", {0, 1, 1, 1}));
  EXPECT_TRUE(holds(logical_xor(a, b), "bool[4]", {0, 1, 1, 0}));
  EXPECT_TRUE(holds(logical_not(b), "bool[4]", {1, 0, 1, 0}));
  EXPECT_TRUE(holds(a + a, "bool[4]", {0, 0, 1, 1}));
  EXPECT_TRUE(holds(a + 1, "int32[4]", {1, 1, 2, 2}));
}

}  // namespace
}  // namespace gx
