#include "ir/evaluate.h"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "ir/examples.h"

namespace gx::ir {
namespace {

using test::literal;
using test::near;
using Numbers = std::vector<double>;
using Complex = std::complex<double>;

constexpr double inf = INFINITY;
constexpr double nan = NAN;
constexpr int64_t lowest = std::numeric_limits<int64_t>::min();
constexpr int64_t highest = std::numeric_limits<int64_t>::max();

Literal of(DType dtype, const Numbers& x) { return literal({dtype, {std::ssize(x)}}, x); }
Literal ints(Extents shape, const Numbers& x) { return literal({int32, std::move(shape)}, x); }
Literal number(int value) { return Literal::integer(int32, value); }
template <class T>
Literal exactly(const std::vector<T>& x) {
  return literal<T>({std::ssize(x)}, x);
}

struct Known {
  Op op;
  Literals operands;
  Literals results;
  test::Tolerance tolerance;
};

void expect_all(const std::vector<Known>& table) {
  for (const auto& [op, operands, results, tolerance] : table) {
    EXPECT_TRUE(near(op.evaluate(operands), results, tolerance))
        << op.name() << " of " << testing::PrintToString(operands);
  }
}

Known row(UnaryKind kind, DType dtype, const Numbers& x, const Numbers& y) {
  return {Unary{kind}, {of(dtype, x)}, {of(dtype, y)}};
}

Known row(BinaryKind kind, DType dtype, const Numbers& a, const Numbers& b, const Numbers& y) {
  return {Binary{kind}, {of(dtype, a), of(dtype, b)}, {of(dtype, y)}};
}

TEST(Evaluate, ExactUnaryOps) {
  using enum UnaryKind;
  const Numbers halves{-2.5, -0.5, 0.5, 1.5};
  expect_all({
      row(negate, uint8, {0, 1}, {0, 255}),
      row(negate, float16, {0, inf}, {-0.0, -inf}),
      row(abs, int8, {-128, -3}, {-128, 3}),
      row(sign, int16, {-5, 0, 7}, {-1, 0, 1}),
      row(sign, float32, {-0.0, nan, -inf}, {-0.0, nan, -1}),
      row(not_, bool_, {0, 1}, {1, 0}),
      row(not_, int32, {5}, {-6}),
      row(popcnt, int8, {-1, 5}, {8, 2}),
      row(count_leading_zeros, int16, {0, 1, -1}, {16, 15, 0}),
      row(floor, bfloat16, halves, {-3, -1, 0, 1}),
      row(ceil, float32, halves, {-2, -0.0, 1, 2}),
      row(round_nearest_even, float64, halves, {-2, -0.0, 0, 2}),
      row(round_nearest_afz, float64, halves, {-3, -1, 1, 2}),
      row(rsqrt, float32, {0, -0.0, -1, inf}, {inf, -inf, nan, 0}),
      row(logistic, float64, {-inf, inf}, {0, 1}),
      row(erf_inv, float32, {-1, 1, 2, -0.0}, {-inf, inf, nan, -0.0}),
      {Unary{is_finite}, {of(float16, {1, inf, nan})}, {of(bool_, {1, 0, 0})}},
      {Unary{abs}, {exactly<Complex>({{3, -4}})}, {of(float64, {5})}},
      {Unary{imag}, {exactly<Complex>({{3, -4}})}, {of(float64, {-4})}},
      {Unary{sqrt}, {exactly<Complex>({{-4, -0.0}})}, {exactly<Complex>({{0, -2}})}},
  });
}

TEST(Evaluate, MathFunctions) {
  using enum UnaryKind;
  const std::pair<UnaryKind, double> at_three_quarters[] = {
      {sqrt, 0.8660254037844386},  {rsqrt, 1.1547005383792517},   {cbrt, 0.9085602964160698},
      {exp, 2.117000016612675},    {expm1, 1.1170000166126746},   {log, -0.2876820724517809},
      {log1p, 0.5596157879354227}, {logistic, 0.679178699175393}, {tanh, 0.6351489523872873},
      {sin, 0.6816387600233341},   {cos, 0.7316888688738209},     {tan, 0.9315964599440725},
      {erf, 0.7111556336535151},   {erfc, 0.2888443663464849},    {erf_inv, 0.8134198475976184},
  };
  for (const auto& [kind, y] : at_three_quarters) {
    for (const DType dtype : {float16, bfloat16, float32, float64}) {
      const test::Tolerance tolerance{dtype == float64 ? 5e-16 : 0};
      expect_all({{Unary{kind}, {of(dtype, {0.75})}, {of(dtype, {y})}, tolerance}});
    }
  }
  const Literal tiny = exactly<Complex>({{1e-30, 2e-30}});
  expect_all({{Unary{erf_inv},
               {of(float64, {1e-300, -0.25, 1 - 0x1p-53})},
               {of(float64, {8.86226925452758e-301, -0.2253120550121781, 5.8635847487551676})},
               {5e-16}},
              {Unary{expm1}, {tiny}, {tiny}},
              {Unary{log1p}, {tiny}, {tiny}}});
}

TEST(Evaluate, IntegerArithmetic) {
  using enum BinaryKind;
  expect_all({
      row(add, int8, {127}, {1}, {-128}),
      row(add, bool_, {1, 1, 0}, {1, 0, 0}, {1, 1, 0}),
      row(subtract, uint16, {0}, {1}, {65535}),
      row(multiply, uint32, {65536}, {65537}, {65536}),
      row(divide, int32, {-7, 5, -0x1p31}, {2, 0, -1}, {-3, -1, -0x1p31}),
      row(divide, uint8, {200, 5}, {255, 0}, {0, 255}),
      row(divide, int64, {-0x1p63}, {-1}, {-0x1p63}),
      row(remainder, int64, {-7, 5, -0x1p63}, {2, 0, -1}, {-1, 5, 0}),
      row(power, int8, {3, 2, -1, -1, 0}, {5, -1, -3, -2, 0}, {-13, 0, -1, 1, 1}),
      row(maximum, uint64, {0x1p63}, {1}, {0x1p63}),
      row(minimum, int8, {-1}, {1}, {-1}),
      row(and_, int8, {12}, {10}, {8}),
      row(or_, int8, {12}, {10}, {14}),
      row(xor_, bool_, {1, 1}, {1, 0}, {0, 1}),
      row(shift_left, int8, {1, 1, 1}, {7, 8, -1}, {-128, 0, 0}),
      row(shift_right_logical, int8, {-1, -1, -1}, {0, 1, 8}, {-1, 127, 0}),
      row(shift_right_arithmetic, uint8, {128, 128, 64}, {1, 200, 200}, {192, 255, 0}),
      row(shift_right_arithmetic, int64, {-4, -4}, {1, 64}, {-2, -1}),
  });
}

TEST(Evaluate, FloatArithmetic) {
  using enum BinaryKind;
  const Literal z = exactly<Complex>({{1, 2}});
  const Literals unordered{of(float32, {nan, 1, -0.0}), of(float32, {nan, 2, 0})};
  expect_all({
      row(add, float16, {2048, 2048, 65504}, {1, 3, 16}, {2048, 2052, inf}),
      row(add, float32, {0x1p24}, {1}, {0x1p24}),
      row(divide, float32, {1, 0, -1}, {3, 0, 0}, {1.0F / 3, nan, -inf}),
      row(remainder, float64, {-5.5, 1, 1}, {2, inf, 0}, {-1.5, 1, nan}),
      row(power, float32, {-2, -2, nan}, {3, 0.5, 0}, {-8, nan, 1}),
      row(maximum, float32, {nan, 1, -0.0, 0}, {1, nan, 0, -0.0}, {nan, nan, 0, 0}),
      row(minimum, float32, {nan, 1, -0.0, 0}, {1, nan, 0, -0.0}, {nan, nan, -0.0, -0.0}),
      row(atan2, float64, {-0.0}, {-1}, {-M_PI}),
      {Binary{multiply}, {z, z}, {exactly<Complex>({{-3, 4}})}},
      {Binary{complex}, {of(float64, {1}), of(float64, {2})}, {z}},
      {Compare{Comparison::ne}, unordered, {of(bool_, {1, 1, 0})}},
      {Compare{Comparison::le}, unordered, {of(bool_, {0, 1, 1})}},
      {Compare{Comparison::gt}, {z, exactly<Complex>({{1, 1}})}, {of(bool_, {1})}},
  });
}

TEST(Evaluate, Conversions) {
  // Just above a tie between two floats, by less than a double can hold.
  const Literal above_tie = exactly<int64_t>({(int64_t{1} << 60) + (int64_t{1} << 36) + 1});
  const Literal wild = of(float64, {nan, -1e30, 1e30, -1.9});
  expect_all({
      {Convert{float32}, {above_tie}, {exactly<float>({0x1.000002p60F})}},
      {Convert{float16}, {of(float64, {1 + 0x1p-11 + 0x1p-40})}, {of(float16, {1 + 0x1p-10})}},
      {Convert{int64}, {wild}, {exactly<int64_t>({0, lowest, highest, -1})}},
      {Convert{uint8}, {wild}, {exactly<std::uint8_t>({0, 0, 255, 0})}},
      {Convert{bool_}, {of(float32, {-0.0, nan, 0.1})}, {of(bool_, {0, 1, 1})}},
      {Convert{bool_}, {exactly<Complex>({{0, 1}})}, {of(bool_, {1})}},
      {Convert{int8}, {of(int32, {384})}, {of(int8, {-128})}},
      {Convert{float64}, {exactly<std::uint64_t>({~0ULL})}, {of(float64, {0x1p64})}},
      {Bitcast{uint16}, {of(float32, {1})}, {literal({uint16, {1, 2}}, {0, 0x3F80})}},
      {Select{}, {of(bool_, {1, 0}), of(int8, {1, 2}), of(int8, {3, 4})}, {of(int8, {1, 4})}},
      // A test vector published with Random123.
      {Threefry{},
       {of(uint32, {0x13198a2e}), of(uint32, {0x03707344}), of(uint32, {0x243f6a88}),
        of(uint32, {0x85a308d3})},
       {of(uint32, {0xc4923a9c}), of(uint32, {0x483df7a0})}},
  });
}

TEST(Evaluate, Movement) {
  const Literal x = ints({2, 3}, {1, 2, 3, 4, 5, 6});
  const Literal line = ints({6}, {1, 2, 3, 4, 5, 6});
  expect_all({
      {Iota{{int32, {2, 2}}, 0}, {}, {ints({2, 2}, {0, 0, 1, 1})}},
      {Broadcast{{2, 2}, {1, 0}}, {ints({1, 2}, {1, 2})}, {ints({2, 2}, {1, 1, 2, 2})}},
      {Reshape{{6}}, {x}, {line}},
      {Transpose{{1, 0}}, {x}, {ints({3, 2}, {1, 4, 2, 5, 3, 6})}},
      {Reverse{{1}}, {x}, {ints({2, 3}, {3, 2, 1, 6, 5, 4})}},
      {Slice{{{1, 2}, {0, 3, 2}}}, {x}, {ints({1, 2}, {4, 6})}},
      {Pad{{{0, -1}, {-1, 1, 1}}}, {x, number(9)}, {ints({1, 5}, {9, 2, 9, 3, 9})}},
      {Concatenate{1}, {x, ints({2, 1}, {7, 8})}, {ints({2, 4}, {1, 2, 3, 7, 4, 5, 6, 8})}},
      {Windows{0, 2, 2, 3}, {line}, {ints({2, 2}, {1, 4, 3, 6})}},
      {StopGradient{}, {x}, {x}},
      {Barrier{}, {x, line}, {x, line}},
  });
}

TEST(Evaluate, Indexing) {
  const Literal x = ints({4}, {1, 2, 3, 4});
  const IndexMap pairs{.window_axes = {1}, .indexed_axes = {0}};
  const Literal starts = ints({4, 1}, {1, 3, -1, 0});
  const Literal updates = ints({4, 2}, {10, 20, 30, 40, 50, 60, 70, 80});
  expect_all({
      {DynamicSlice{{2}}, {x, number(-1)}, {ints({2}, {1, 2})}},
      {DynamicSlice{{2}}, {x, Literal::integer(uint64, -1)}, {ints({2}, {3, 4})}},
      {DynamicUpdateSlice{}, {x, ints({2}, {8, 9}), number(3)}, {ints({4}, {1, 2, 8, 9})}},
      {Gather{pairs, {2}}, {x, starts}, {ints({4, 2}, {2, 3, 3, 4, 1, 2, 1, 2})}},
      {Scatter{pairs, overwrite(int32)}, {x, starts, updates}, {ints({4}, {70, 80, 20, 4})}},
      {Scatter{pairs, combiner(BinaryKind::add, int32)},
       {x, starts, updates},
       {ints({4}, {71, 92, 23, 4})}},
  });
}

TEST(Evaluate, ReductionsAndContractions) {
  const Literal x = ints({2, 3}, {1, 2, 3, 4, 5, 6});
  const Literal keys = of(float64, {2, 7, 2, 1});
  const Literal places = of(int32, {0, 1, 2, 3});
  const Region sum = combiner(BinaryKind::add, int32);
  expect_all({
      {Reduce{{0}, sum}, {x, number(0)}, {ints({3}, {5, 7, 9})}},
      {Reduce{{0}, combiner(BinaryKind::add, bfloat16)},
       {of(bfloat16, Numbers(1024, 1)), Literal::scalar(bfloat16, 0)},
       {Literal::scalar(bfloat16, 1024)}},
      {Reduce{{0}, arg_max()},
       {keys, places, Literal::scalar(float64, -inf), number(0)},
       {Literal::scalar(float64, 7), number(1)}},
      {Cumulative{1, true, sum}, {x}, {ints({2, 3}, {6, 5, 3, 15, 11, 6})}},
      {Sort{0, by_first({float64, int32})},
       {keys, places},
       {of(float64, {1, 2, 2, 7}), of(int32, {3, 0, 2, 1})}},
      {Dot{{}, {}, {1}, {1}, int32}, {x, x}, {ints({2, 2}, {14, 32, 32, 77})}},
      {Dot{{0}, {0}, {}, {}, int32}, {of(int8, {-100}), of(int8, {100})}, {of(int32, {-10000})}},
      {Convolution{{{{1, 0}, 2, 1}}, int32},
       {ints({1, 3, 2, 1}, {1, 2, 3, 4, 5, 6}), ints({2, 1, 2, 1}, {1, 10, 100, 1000})},
       {ints({1, 2, 2, 1}, {100, 2000, 503, 6040})}},
  });
}

TEST(Evaluate, ControlFlow) {
  const Types pair(2, {int32});
  const Region below =
      build(pair, [](const Values& x) { return Values{compare(Comparison::lt, x[1], x[0])}; });
  const Region twice = build(pair, [](const Values& x) { return Values{x[1] + x[1]}; });
  const Region horner =
      build(Types(3, {int32}), [](const Values& x) { return Values{x[1] * x[0] + x[2], x[1]}; });
  const Case branch{{twice, combiner(BinaryKind::subtract, int32)}};
  expect_all({
      {While{below, twice, 1}, {number(20), number(3)}, {number(24)}},
      {Scan{horner, 3, 1, 1, true},
       {number(10), number(0), ints({3}, {1, 2, 3})},
       {number(321), ints({3}, {32, 3, 0})}},
      {Scan{horner, 0, 1, 1}, {number(10), number(7), ints({0}, {})}, {number(7), ints({0}, {})}},
      {branch, {number(0), number(5), number(3)}, {number(6)}},
      {branch, {number(-1), number(5), number(3)}, {number(2)}},
      {Call{twice}, {number(0), number(4)}, {number(8)}},
  });
  EXPECT_THROW(evaluate(*twice, {number(1)}), Error);
}

TEST(Evaluate, IdentitiesChangeNothing) {
  using enum BinaryKind;
  std::mt19937_64 engine(0);
  for (const DType dtype : all_dtypes()) {
    for (const BinaryKind kind : {add, multiply, maximum, minimum, and_, or_, xor_}) {
      if (is_inexact(dtype) && kind >= and_) continue;
      if (dtype == float8_e8m0fnu && kind == add) continue;  // It has no zero.
      const Literal x = test::random_literal({dtype}, engine, {-100, 100});
      expect_all({{Binary{kind}, {identity_of(kind, dtype), x}, {x}}});
    }
  }
}

}  // namespace
}  // namespace gx::ir
