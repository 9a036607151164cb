#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <limits>

#include "base/dtype.h"
#include "base/float_format.h"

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

TEST(FloatFormat, NarrowFloatsHaveTheirPublishedRangesAndSpecialCodes) {
  struct Row {
    DType dtype;
    double largest;
    int min_exponent;
    /// Of 3, NaN, -infinity and -0.
    std::vector<std::uint64_t> codes;
  };
  const Row rows[] = {
      {float4_e2m1fn, 6, 0, {0x5, 0x8, 0xF, 0x8}},
      {float6_e2m3fn, 7.5, 0, {0x14, 0x20, 0x3F, 0x20}},
      {float6_e3m2fn, 28, -2, {0x12, 0x20, 0x3F, 0x20}},
      {float8_e3m4, 15.5, -2, {0x48, 0x78, 0xF0, 0x80}},
      {float8_e4m3, 240, -6, {0x44, 0x7C, 0xF8, 0x80}},
      {float8_e4m3fn, 448, -6, {0x44, 0x7F, 0xFF, 0x80}},
      {float8_e4m3fnuz, 240, -7, {0x4C, 0x80, 0x80, 0}},
      {float8_e4m3b11fnuz, 30, -10, {0x64, 0x80, 0x80, 0}},
      {float8_e5m2, 57344, -14, {0x42, 0x7E, 0xFC, 0x80}},
      {float8_e5m2fnuz, 57344, -15, {0x46, 0x80, 0x80, 0}},
      {float8_e8m0fnu, 0x1p127, -127, {0x81, 0xFF, 0xFF, 0xFF}},
  };
  for (const Row& row : rows) {
    SCOPED_TRACE(row.dtype);
    const FloatFormat& format = float_format(row.dtype);
    EXPECT_EQ(format.largest(), row.largest);
    EXPECT_EQ(format.min_exponent(), row.min_exponent);
    EXPECT_EQ(row.codes, (std::vector{format.encode(3), format.encode(NAN),
                                      format.encode(-INFINITY), format.encode(-0.0)}));
    for (std::uint64_t code = 0; code <= width_mask(row.dtype); ++code) {
      const double value = format.decode(code);
      EXPECT_TRUE(std::isnan(value) || format.encode(value) == code) << code;
    }
  }
}

}  // namespace
}  // namespace gx
