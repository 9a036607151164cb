#include <cmath>

#include "optimize/examples.h"
#include "optimize/optimize.h"

namespace gx::optimize {
namespace {

using namespace ir;
using Number = std::complex<float>;
using Numbers = std::vector<Number>;

constexpr float inf = INFINITY;

/// All pairs of these parts, with both signs.
Numbers grid(const std::vector<float>& magnitudes) {
  Numbers numbers;
  for (const float re : magnitudes) {
    for (const float im : magnitudes)
      append(numbers, Numbers{{re, im}, {re, -im}, {-re, im}, {-re, -im}});
  }
  return numbers;
}

/// Compares the expansion with the reference, relative to the size of each result.
void check(const Op& op, const std::vector<Numbers>& operands, double ulps = 8) {
  SCOPED_TRACE(op.name());
  const Literals arguments = map_each(operands, [](const Numbers& numbers) {
    return test::literal<Number>({std::ssize(numbers)}, numbers);
  });
  const Region graph =
      build(map_each(arguments, &Literal::type), [&](const Values& x) { return emit_all(op, x); });
  const Region expanded = optimize(graph);
  const Literals pairs = map_each(arguments, [&](const Literal& x) {
    return Literal(expanded->parameters()[0].type(), x.memory());
  });
  const Literal expected = evaluate(*graph, arguments)[0];
  const Literal actual(expected.type(), evaluate(*expanded, pairs)[0].memory());
  EXPECT_TRUE(test::near(actual, expected, {test::ulps(float32, ulps).relative, 1e-37}));
}

TEST(ExpandComplex, RootsAndLogarithmsTakeTheWholeRange) {
  using enum UnaryKind;
  const Numbers finite = grid({0, 2e-38F, 1e-20F, 1e-4F, 0.6F, 0.999F, 1, 3, 1e20F, 2e38F});
  for (const UnaryKind kind : {abs, sign, sqrt, log, log1p}) check(Unary{kind}, {finite});
  for (const UnaryKind kind : {abs, sqrt, log}) check(Unary{kind}, {grid({0, 1, inf})});
  check(Unary{rsqrt}, {grid({1e-30F, 0.5F, 1e30F})});
}

TEST(ExpandComplex, ExponentialsNeitherCancelNorOverflowEarly) {
  using enum UnaryKind;
  const Numbers moderate = grid({0, 1e-20F, 1e-4F, 0.5F, 2, 30});
  for (const UnaryKind kind : {exp, expm1, logistic, tanh, tan, sin, cos})
    check(Unary{kind}, {moderate});
  check(Unary{exp}, {{{88.9F, 0.8F}, {200, 0}, {inf, 0}, {-inf, 1}, {200, 1}}});
  check(Unary{tanh}, {{{200, 1}, {-200, 1}, {inf, 1}}});
  check(Unary{sin}, {{{0, 200}, {1, 200}}});
}

TEST(ExpandComplex, DivisionTakesTheWholeRange) {
  const Binary divide{BinaryKind::divide};
  for (const Number top : Numbers{{1, 2}, {-3e30F, 1e30F}, {1e-30F, 0}}) {
    const float size = std::abs(top);
    const Numbers bottoms = grid({size / 1000, size, size * 1000});
    check(divide, {Numbers(bottoms.size(), top), bottoms});
  }
  check(divide, {{{1, -2}, {1, 1}, {inf, inf}, {0, 0}}, {{0, 0}, {inf, inf}, {1, 0}, {0, 0}}});
}

TEST(ExpandComplex, PowersOfZeroAndToZero) {
  check(Binary{BinaryKind::power}, {{{0, 0}, {0, 0}, {inf, 1}, {-2, 0}, {1, 2}},
                                    {{0, 0}, {2, 1}, {0, 0}, {0.5F, 0}, {2, -1}}});
}

TEST(ExpandComplex, OrdersByRealThenImaginaryPart) {
  const Numbers a = {{1, 2}, {1, 2}, {1, 2}, {0, 5}};
  const Numbers b = {{1, 2}, {1, 3}, {0, 9}, {1, 5}};
  using enum Comparison;
  for (const Comparison direction : {eq, ne, lt, le, gt, ge}) check(Compare{direction}, {a, b});
  for (const BinaryKind kind : {BinaryKind::maximum, BinaryKind::minimum})
    check(Binary{kind}, {a, b});
}

TEST(ExpandComplex, CombinesPartsTogether) {
  check(Cumulative{0, false, combiner(BinaryKind::multiply, complex64)},
        {{{1, 2}, {3, -1}, {0, 2}}});
}

}  // namespace
}  // namespace gx::optimize
