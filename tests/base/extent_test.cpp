#include "base/extent.h"

#include <gtest/gtest.h>

#include <array>
#include <random>

#include "support/errors.h"

namespace gx {
namespace {

using test::fails_with;

TEST(Extent, EqualPolynomialsCompareEqual) {
  const Extent n = Extent::symbol(0);
  const Extent m = Extent::symbol(1);
  EXPECT_EQ((n + m) * (n - m), n * n - m * m);
  EXPECT_EQ((n * m).hash(), (m * n).hash());
  EXPECT_EQ(floor_div(4 * n + 7, 2), 2 * n + 3);
  EXPECT_EQ(max(n + 1, n + 3), n + 3);
  EXPECT_EQ((n + 5 - n).value(), 5);
  EXPECT_NE(n, m);
  EXPECT_EQ((2 * n * m + 1).text(), "2*n0*n1+1");
}

TEST(Extent, OnlyAConstantDifferenceIsCertain) {
  const Extent n = Extent::symbol(0);
  EXPECT_TRUE(may_equal(n, 3));
  EXPECT_FALSE(may_equal(n, n + 1));
  EXPECT_TRUE(may_be_at_most(n, n + 1));
  EXPECT_FALSE(may_be_at_most(n + 1, n));
}

TEST(Extent, RandomExpressionsEvaluateAsIntegersDo) {
  struct Pair {
    Extent extent;
    int64_t value;
  };
  std::mt19937 engine(1);
  const auto draw = [&](int count) { return static_cast<int>(engine() % count); };
  for (int round = 0; round < 300; ++round) {
    const std::array<int64_t, 2> sizes = {draw(9), draw(9)};
    const int64_t number = draw(9) - 4;
    std::vector<Pair> made = {
        {Extent::symbol(0), sizes[0]}, {Extent::symbol(1), sizes[1]}, {number, number}};
    for (int step = 0; step < 4; ++step) {
      const auto [a, x] = made.back();
      const auto [b, y] = made[draw(3 + step)];
      const int64_t divisor = 1 + draw(4);
      const auto choices = std::to_array<Pair>({{a + b, x + y},
                                                {a - b, x - y},
                                                {a * b, x * y},
                                                {max(a, b), std::max(x, y)},
                                                {min(a, b), std::min(x, y)},
                                                {floor_div(a, divisor), floor_div(x, divisor)},
                                                {ceil_div(a, divisor), ceil_div(x, divisor)}});
      made.push_back(choices[draw(choices.size())]);
      ASSERT_EQ(made.back().extent.evaluate(sizes), made.back().value) << made.back().extent.text();
    }
  }
}

TEST(Extent, MistakesAreErrors) {
  const Extent huge = int64_t{1} << 62;
  const Extent n = Extent::symbol(0);
  EXPECT_TRUE(fails_with("overflows", [&] { return huge + huge; }));
  EXPECT_TRUE(fails_with("overflows", [&] { return huge * 4; }));
  EXPECT_TRUE(fails_with("overflows", [&] { return (huge * n).evaluate(std::array{int64_t{2}}); }));
  EXPECT_TRUE(fails_with("divided by zero", [&] { return floor_div(n, 0); }));
  EXPECT_TRUE(fails_with("n0 is known only at run time", [&] { return n.value(); }));
  EXPECT_EQ(product(Extents{huge, huge, 0}), 0);
}

}  // namespace
}  // namespace gx
