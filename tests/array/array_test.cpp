#include <sstream>

#include "array/expected.h"

namespace gx {
namespace {

using namespace expected;

std::string printed(const Array& x) {
  std::ostringstream out;
  out << x;
  return out.str();
}

TEST(Array, ReadsElementsAsAnyType) {
  const Array x = array({{1.5F, 0.0F, -2.5F}});
  EXPECT_EQ(x.ndim(), 2);
  EXPECT_EQ(x.size(), 3);
  EXPECT_EQ(x.shape(-1), 3);
  EXPECT_EQ(x.to_vector<float>(), (std::vector{1.5F, 0.0F, -2.5F}));
  EXPECT_EQ(x.to_vector<int>(), (std::vector{1, 0, -2}));
  EXPECT_EQ(x.to_vector<bool>(), (std::vector{true, false, true}));
  EXPECT_EQ(x[0][2].item<double>(), -2.5);
  EXPECT_TRUE(x[0][0]);
  EXPECT_FALSE(x[0][1]);
}

TEST(Array, ReadsKnownElementsWhileTracing) {
  const Array factor = array(3);
  const auto scale = jit([&](const Array& x) { return x * factor.item<double>(); });
  EXPECT_TRUE(holds(scale(array(2.0F)), "float32[]", {6}));
}

static_assert(!std::is_assignable_v<Array, Array>, "x[0] = y would change nothing");
static_assert(!std::is_convertible_v<Array, bool>);

TEST(Array, PrintsFloatsAsNumPy) {
  EXPECT_EQ(printed(array(3.0F)), "3.0");
  EXPECT_EQ(printed(array({1.0F, 2.5F, -3.0F})), "[ 1.   2.5 -3. ]");
  EXPECT_EQ(printed(array({0.1F, 1.0F / 3})), "[0.1        0.33333334]");
  EXPECT_EQ(printed(array({0.1, 1.0 / 3})), "[0.1        0.33333333]");
  EXPECT_EQ(printed(array({0.1, 2.0}, bfloat16)), "[0.1 2. ]");
  EXPECT_EQ(printed(array({1e6F, 2.5e6F})), "[1.0e+06 2.5e+06]");
  EXPECT_EQ(printed(array({1e-5F, 1.0F})), "[1.e-05 1.e+00]");
  EXPECT_EQ(printed(array({expected::nan, -inf, 1.5})), "[ nan -inf  1.5]");
  EXPECT_EQ(printed(array<std::complex<float>>({{1, 2}, {-0.5, -1.25}}, Shape{2})),
            "[ 1. +2.j   -0.5-1.25j]");
}

TEST(Array, PrintsLayoutsAsNumPy) {
  EXPECT_EQ(printed(zeros({0})), "[]");
  EXPECT_EQ(printed(array({true, false})), "[ True False]");
  EXPECT_EQ(printed(counting({2, 2, 2}) * 5), "[[[ 0  5]\n  [10 15]]\n\n [[20 25]\n  [30 35]]]");
  EXPECT_EQ(printed(counting({30})),
            "[ 0  1  2  3  4  5  6  7  8  9 10 11 12 13 14 15 16 17 18 19 20 21 22 23\n"
            " 24 25 26 27 28 29]");
  EXPECT_EQ(printed(counting({50, 50})),
            "[[   0    1    2 ...   47   48   49]\n"
            " [  50   51   52 ...   97   98   99]\n"
            " [ 100  101  102 ...  147  148  149]\n"
            " ...\n"
            " [2350 2351 2352 ... 2397 2398 2399]\n"
            " [2400 2401 2402 ... 2447 2448 2449]\n"
            " [2450 2451 2452 ... 2497 2498 2499]]");
}

TEST(Array, PrintsItsTypeWhileTraced) {
  jit([](const Array& x) {
    EXPECT_EQ(printed(x), "Traced<float32[2]>");
    return x;
  })(zeros({2}));
}

}  // namespace
}  // namespace gx
