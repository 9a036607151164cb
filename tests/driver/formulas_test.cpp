// The functions of ir/math, compiled, against the C++ library in long double and against
// identities.

#include <gtest/gtest.h>

#include <cmath>
#include <complex>
#include <numbers>

#include "base/float_format.h"
#include "driver/compiled.h"
#include "ir/build.h"
#include "ir/math/math.h"
#include "ir/reference.h"
#include "support/literals.h"

namespace gx {
namespace {

namespace math = ir::math;
using ir::Literal;
using ir::Scalar;
using ir::Value;
using ir::Values;
using std::numbers::pi;
using Wide = long double;
using Complex = std::complex<Wide>;
using Numbers = std::vector<double>;

constexpr double inf = INFINITY;
constexpr double nan = NAN;

Literal of(DType dtype, const Numbers& numbers) {
  return test::literal({dtype, {std::ssize(numbers)}}, numbers);
}

Literal run(const std::function<Value(Value, Value)>& f, const Literal& a, const Literal& b) {
  const ir::Region graph =
      ir::build(Types{a.type(), b.type()}, [&](const Values& x) { return Values{f(x[0], x[1])}; });
  return test::Compiled{}(graph, {a, b})[0];
}

Literal run(const std::function<Value(Value)>& f, const Literal& x) {
  return run([&](Value a, Value /*unused*/) { return f(a); }, x, x);
}

/// Both signs of the sizes at which some formula changes, overflows or underflows.
Numbers landmarks(DType dtype) {
  const FloatFormat& format = float_format(real_type(dtype));
  Numbers numbers;
  for (const double x : {0.0, 8 * format.smallest_normal(), 1e-20, 1e-5, 0.3, 1 - format.epsilon(),
                         1.0, 1 + format.epsilon(), 1.7, 9.9, 30.5,
                         std::log(format.largest()) + 0.5, 9e8, 2e9, 1e25, format.largest()}) {
    append(numbers, std::array{x, -x});
  }
  return numbers;
}

struct Elementary {
  const char* name;
  Value (*function)(Value);
  Complex (*exact)(const Complex&);
  /// The real function's domain.
  double low = -inf;
  double high = inf;
};

class Formula : public testing::TestWithParam<Elementary> {};

TEST_P(Formula, IsAccurateOnTheRealLine) {
  const Elementary& f = GetParam();
  for (const DType dtype : {float32, float64}) {
    const Literal x = of(dtype, landmarks(dtype));
    const Numbers expected = map_each(test::to_doubles(x), [&](double v) {
      return v < f.low || v > f.high ? nan : static_cast<double>(f.exact(v).real());
    });
    EXPECT_TRUE(
        test::near(run(f.function, x), of(dtype, expected), {test::ulps(dtype, 3).relative, 0}));
  }
}

TEST_P(Formula, IsAccurateOnTheComplexPlane) {
  const Elementary& f = GetParam();
  for (const DType dtype : {complex64, complex128}) {
    const Numbers parts = landmarks(dtype);
    const int64_t count = std::ssize(parts);
    const Literal z = ir::generate({dtype, {count * count}}, [&](int64_t at) {
      return Scalar::round(dtype, {parts[at / count], parts[at % count]});
    });
    const Literal expected = ir::generate(z.type(), [&](int64_t at) {
      return Scalar::round(dtype, Scalar::Complex(f.exact(load(z, at).complex())));
    });
    const double underflow = float_format(real_type(dtype)).smallest_normal();
    EXPECT_TRUE(
        test::near(run(f.function, z), expected, {test::ulps(dtype, 6).relative, underflow}));
  }
}

INSTANTIATE_TEST_SUITE_P(
    , Formula,
    testing::Values(Elementary{"sinh", math::sinh, [](auto& z) { return std::sinh(z); }},
                    Elementary{"cosh", math::cosh, [](auto& z) { return std::cosh(z); }},
                    Elementary{"asin", math::asin, [](auto& z) { return std::asin(z); }, -1, 1},
                    Elementary{"acos", math::acos, [](auto& z) { return std::acos(z); }, -1, 1},
                    Elementary{"atan", math::atan, [](auto& z) { return std::atan(z); }},
                    Elementary{"asinh", math::asinh, [](auto& z) { return std::asinh(z); }},
                    Elementary{"acosh", math::acosh, [](auto& z) { return std::acosh(z); }, 1},
                    Elementary{"atanh", math::atanh, [](auto& z) { return std::atanh(z); }, -1, 1}),
    [](const auto& info) { return info.param.name; });

TEST(ComplexTanh, HasALimitAtAnInfiniteAngleOnlyInfinitelyFarOut) {
  const auto parts_of = [](Value x, Value y) {
    const Value z = unary(ir::UnaryKind::tanh, binary(ir::BinaryKind::complex, x, y));
    return ir::concatenate({unary(ir::UnaryKind::real, z), unary(ir::UnaryKind::imag, z)}, 0);
  };
  EXPECT_TRUE(test::near(run(parts_of, of(float32, {-inf, 30}), of(float32, {inf, inf})),
                         of(float32, {-1, nan, 0, nan})));
}

constexpr test::Tolerance nearly_exact = {1e-14, 0};

TEST(SpecialFunctions, LgammaKeepsItsDigitsBesideItsZeros) {
  const Numbers x = {1e-300, 0.3,   0.5, 1 - 1e-9, 1,     1.46, 2,          2 + 1e-6, 9.99, 10,
                     171.5,  1e300, 0,   -0.5,     -7.25, -3,   -1e5 - 0.5, inf,      -inf, nan};
  const Numbers expected =
      map_each(x, [](double v) { return static_cast<double>(std::lgamma(Wide{v})); });
  EXPECT_TRUE(test::near(run(math::lgamma, of(float64, x)), of(float64, expected), nearly_exact));
}

TEST(SpecialFunctions, DigammaAndPolygammaHaveTheirClosedForms) {
  constexpr double at_half = -std::numbers::egamma - 2 * std::numbers::ln2;
  constexpr double apery = 1.2020569031595943;
  const Literal order = of(float64, {0, 0, 0, 0, 0, 1, 1, 2, 3, 0.5, -1});
  const Literal x = of(float64, {1, 0.5, -0.5, 1e20, -2, 1, -0.5, 1, 0.5, 1, 1});
  const Literal expected =
      of(float64, {-std::numbers::egamma, at_half, at_half + 2, std::log(1e20), nan, pi * pi / 6,
                   pi * pi / 2 + 4, -2 * apery, std::pow(pi, 4), nan, nan});
  EXPECT_TRUE(test::near(run(math::polygamma, order, x), expected, {1e-14, 1e-15}));
}

TEST(SpecialFunctions, ZetaSumsAcrossZeroAndKnowsItsPoles) {
  double from_below = pi * pi / 2;
  for (int k = 0; k <= 30; ++k) from_below += std::pow(k + 0.5, -2);
  const Literal s = of(float64, {2, 1.5, 2, 1e300, 1, 0.5, 2, 3, 2.5});
  const Literal q = of(float64, {1, 1, -30.5, 1, 2, 2, -1, 0, -0.5});
  const Literal expected =
      of(float64, {pi * pi / 6, 2.612375348685488, from_below, 1, inf, nan, inf, nan, nan});
  EXPECT_TRUE(test::near(run(math::zeta, s, q), expected, nearly_exact));
}

TEST(SpecialFunctions, BesselI1eMatchesTheLibraryOnBothSidesOfItsCrossover) {
  const Numbers x = {0, 1e-30, -0.5, 3, 19.99, 20, -45, 600};
  const Numbers expected = map_each(x, [](double v) {
    const Wide size = std::abs(v);
    return std::copysign(static_cast<double>(std::cyl_bessel_il(1, size) * std::exp(-size)), v);
  });
  EXPECT_TRUE(
      test::near(run(math::bessel_i1e, of(float64, x)), of(float64, expected), nearly_exact));
}

TEST(BitFunctions, NextAfterStepsThroughSubnormals) {
  const Numbers ends = {0,   -0.0, 0x1p-1074, -0x1p-1074, 0x1p-1022, 1, -1, 0x1.fffffffffffffp1023,
                        inf, -inf, nan};
  Numbers from;
  Numbers toward;
  Numbers expected;
  for (const double a : ends) {
    for (const double b : ends) {
      from.push_back(a);
      toward.push_back(b);
      expected.push_back(std::nextafter(a, b));
    }
  }
  EXPECT_TRUE(test::near(run(math::next_after, of(float64, from), of(float64, toward)),
                         of(float64, expected)));
  constexpr DType one_zero = float8_e5m2fnuz;
  EXPECT_TRUE(test::near(run(math::next_after, of(one_zero, {-0x1p-17, 0}), of(one_zero, {1, -1})),
                         of(one_zero, {0, -0x1p-17})));
}

TEST(BitFunctions, ReducePrecisionRoundsToEvenAndFlushes) {
  const auto as_float16 = [](Value x) { return math::reduce_precision(x, 5, 10); };
  const Numbers x = {1 + 0x1p-11, 1 + 0x3p-11, 65519, -65520, 0x1p-14, -0x1p-15, inf, nan};
  const Numbers expected = {1, 1 + 0x1p-9, 65504, -inf, 0x1p-14, -0.0, inf, nan};
  for (const DType dtype : {float32, float64}) {
    EXPECT_TRUE(test::near(run(as_float16, of(dtype, x)), of(dtype, expected)));
  }
  const auto one_bit = [](Value v) { return math::reduce_precision(v, 8, 1); };
  EXPECT_TRUE(test::near(run(one_bit, of(float8_e4m3fn, {1.25, 1.75, -3.25})),
                         of(float8_e4m3fn, {1, 2, -3})));
}

TEST(BitFunctions, MultiplyHighIsTheTopOfTheWholeProduct) {
  for (const DType dtype : {int8, uint32, int64, uint64}) {
    const Type type{dtype, {200}};
    std::mt19937_64 engine(0);
    const auto draw = [&](int64_t) { return Scalar::wrap(dtype, engine()); };
    const Literal a = ir::generate(type, draw);
    const Literal b = ir::generate(type, draw);
    const auto whole = [&](const Scalar& x) -> __uint128_t {
      return is_signed(dtype) ? __int128_t{x.index()} : x.bits();
    };
    const Literal expected = ir::generate(type, [&](int64_t at) {
      return Scalar::wrap(dtype, static_cast<std::uint64_t>(
                                     whole(load(a, at)) * whole(load(b, at)) >> bit_width(dtype)));
    });
    EXPECT_TRUE(test::near(run(math::multiply_high, a, b), expected));
  }
}

}  // namespace
}  // namespace gx
