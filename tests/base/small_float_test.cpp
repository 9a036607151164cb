#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <limits>

#include "base/dtype.h"

namespace gx {
namespace {

template <class T>
float value_of(unsigned bits) {
  return std::bit_cast<T>(static_cast<std::uint16_t>(bits));
}

TEST(SmallFloat, BFloat16IsTheUpperHalfOfAFloat) {
  for (unsigned bits = 0; bits <= 0xFFFF; ++bits) {
    const auto expected = std::bit_cast<float>(bits << 16);
    const float actual = value_of<BFloat16>(bits);
    ASSERT_TRUE(std::isnan(expected) ? std::isnan(actual)
                                     : std::bit_cast<unsigned>(actual) == bits << 16)
        << bits;
  }
}

TEST(SmallFloat, Float16FollowsItsFields) {
  for (unsigned bits = 0; bits < 0x7C00; ++bits) {
    const int exponent = static_cast<int>(bits >> 10);
    const double fraction = (bits & 0x3FF) / 1024.0;
    const double expected =
        exponent == 0 ? std::ldexp(fraction, -14) : std::ldexp(1 + fraction, exponent - 15);
    ASSERT_EQ(value_of<Float16>(bits), expected);
    ASSERT_EQ(value_of<Float16>(bits | 0x8000), -expected);
  }
  EXPECT_EQ(value_of<Float16>(0x7C00), std::numeric_limits<float>::infinity());
  EXPECT_TRUE(std::isnan(value_of<Float16>(0x7C01)));
}

/// Checks every value, and each point at which the rounding changes, of both signs.
template <class T>
void expect_nearest_even(unsigned infinity) {
  for (unsigned bits = 0; bits < infinity; ++bits) {
    const double value = value_of<T>(bits);
    const double gap =
        bits + 1 < infinity ? value_of<T>(bits + 1) - value : value - value_of<T>(bits - 1);
    const double tie = value + gap / 2;
    ASSERT_EQ(T(value).bits, bits);
    ASSERT_EQ(T(-value).bits, bits | 0x8000);
    ASSERT_EQ(T(std::nextafter(tie, 0.0)).bits, bits);
    ASSERT_EQ(T(tie).bits, bits + bits % 2);
    ASSERT_EQ(T(-std::nextafter(tie, 2 * tie)).bits, (bits + 1) | 0x8000);
  }
  EXPECT_EQ(T(1e300).bits, infinity);
  EXPECT_EQ(T(1e-300).bits, 0);
  EXPECT_TRUE(std::isnan(static_cast<float>(T(std::nan("")))));
}

TEST(SmallFloat, Float16RoundsToNearestEven) { expect_nearest_even<Float16>(0x7C00); }
TEST(SmallFloat, BFloat16RoundsToNearestEven) { expect_nearest_even<BFloat16>(0x7F80); }

}  // namespace
}  // namespace gx
