#include "kernel/index.h"

#include <gtest/gtest.h>

#include <random>

#include "kernel/analysis.h"
#include "kernel/rewrite.h"

namespace gx::kernel {
namespace {

/// An index, with its value at one point as plain integers give it.
struct Sample {
  Index index;
  int64_t value;
};

Sample random_index(std::mt19937_64& engine, const std::vector<Sample>& leaves, int depth) {
  if (depth == 0) return leaves[engine() % leaves.size()];
  const auto [a, x] = random_index(engine, leaves, depth - 1);
  const auto [b, y] = random_index(engine, leaves, static_cast<int>(engine() % depth));
  const int64_t k = std::array<int64_t, 8>{1, 2, 3, 4, 6, 8, 12, 16}[engine() % 8];
  const int64_t divisor = std::max<int64_t>(y, 1);
  // clang-format off
  switch (engine() % 10) {
    case 0: return {a * k + b, x * k + y};
    case 1: return {a - b - k, x - y - k};
    case 2: return {a / k, gx::floor_div(x, k)};
    case 3: return {a % k, x - gx::floor_div(x, k) * k};
    case 4: return {a / k * k + a % k, x};
    case 5: return {min(a, b), std::min(x, y)};
    case 6: return {max(a, b), std::max(x, y)};
    case 7: return {a / b, gx::floor_div(x, divisor)};
    case 8: return {a % k * b, (x - gx::floor_div(x, k) * k) * y};
    default: return {Index(cast(int64, a < b)), x < y};
  }
  // clang-format on
}

TEST(Index, KeepsItsValueAndBoundsThroughSimplification) {
  const Context context;
  std::mt19937_64 engine(1);
  for (int trial = 0; trial < 20'000; ++trial) {
    std::vector<Sample> leaves;
    Rewriter at_point;
    for (int i = 0; i < 3; ++i) {
      const auto extent = static_cast<int64_t>(2 + engine() % 24);
      leaves.push_back({new_axis(extent).variable, static_cast<int64_t>(engine() % extent)});
      at_point.replace(leaves.back().index, leaves.back().value);
    }
    const auto [index, value] = random_index(engine, leaves, 4);
    ASSERT_EQ(at_point(index).constant(), value) << "trial " << trial;
    ASSERT_LE(index.bounds().low, value) << "trial " << trial;
    ASSERT_GE(index.bounds().high, value) << "trial " << trial;
  }
}

TEST(Index, UndoesAReshape) {
  const Context context;
  const Indices shape = {6, 10, 4};
  const Indices index = map_each(shape, [](Index extent) { return new_axis(extent).variable; });
  const Index offset = flatten(index, shape);
  EXPECT_EQ(unflatten(offset, shape), index);
  EXPECT_EQ(flatten(unflatten(offset, {5, 3, 16}), {5, 3, 16}), offset);
}

TEST(Index, ShowsAContiguousRunBehindADivision) {
  const Context context;
  const Axis axis = new_axis(256);
  const Index offset = axis.variable / 32 * 1000 + axis.variable % 32;
  EXPECT_EQ(constant_stride(offset, axis.variable), std::nullopt);
  EXPECT_EQ(stride_in_runs(offset, axis, 16), 1);
  EXPECT_EQ(stride_in_runs(offset, axis, 64), std::nullopt);
}

}  // namespace
}  // namespace gx::kernel
