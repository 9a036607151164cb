#pragma once

#include <gradix/gradix.h>
#include <gtest/gtest.h>

#include <functional>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

// Each message must name the function that was called, the shapes that it was given and this line.
#define EXPECT_FAILS(expression, message) \
  EXPECT_TRUE(expected::fails([&] { static_cast<void>(expression); }, message))

// Helpers for the tests of the NumPy-style API.
namespace gx::expected {

inline constexpr double inf = std::numeric_limits<double>::infinity();
inline constexpr double nan = std::numeric_limits<double>::quiet_NaN();

/// Whether x has this type and these elements in row-major order, with a complex number as two.
/// Integers must be equal, and floats within a few units in the last place of their type.
testing::AssertionResult holds(const Array& x, std::string_view type,
                               const std::vector<double>& elements);

/// Whether `body` throws an Error with this message and the line that `fails` is called from.
testing::AssertionResult fails(const std::function<void()>& body, std::string_view message,
                               Location at = Location::current());

/// 0, 1, 2, ... as int32.
Array counting(const Shape& shape);
/// Multiples of 1/4 from -1.25 to 1.25 in a scrambled order, as float32.
Array scrambled(const Shape& shape);

}  // namespace gx::expected
