#include "array/expected.h"

// The expected values are those of NumPy, JAX and Optax.
namespace gx {
namespace {

using namespace expected;

TEST(Indexing, IntegersAndSlices) {
  const Array x = counting({2, 3, 4});
  EXPECT_TRUE(holds(x[-1][2], "int32[4]", {20, 21, 22, 23}));
  EXPECT_TRUE(holds((x[{1, -1, 0}]), "int32[]", {20}));
  EXPECT_TRUE(holds((x[{ellipsis, 1}]), "int32[2,3]", {1, 5, 9, 13, 17, 21}));
  EXPECT_TRUE(
      holds((x[{0, slice({}, {}, -2), newaxis, slice(1, 99, 2)}]), "int32[2,1,2]", {9, 11, 1, 3}));
  EXPECT_TRUE(holds((x[{1, 0, slice(-2, -99, -1)}]), "int32[3]", {14, 13, 12}));
  EXPECT_TRUE(holds((x[{slice(), slice(2, 1)}]), "int32[2,0,4]", {}));
}

TEST(Indexing, ArraysPickAsInNumPy) {
  const Array x = counting({2, 3, 2});
  const Array i = array({1, 0, -1});
  EXPECT_TRUE(holds((x[{i, 2}]), "int32[3,2]", {10, 11, 4, 5, 10, 11}));
  EXPECT_TRUE(holds((x[{slice(), i, i}]), "int32[2,3]", {3, 0, 5, 9, 6, 11}));
  EXPECT_TRUE(holds((x[{newaxis, i, slice(1, {}), i}]), "int32[3,1,2]", {9, 11, 2, 4, 9, 11}));
  EXPECT_TRUE(holds((x[{0, slice(2, 0, -1), i}]), "int32[3,2]", {5, 3, 4, 2, 5, 3}));
  EXPECT_TRUE(
      holds((x[{1, i.reshape({3, 1}), array({1, 0}, uint8)}]), "int32[3,2]", {9, 8, 7, 6, 11, 10}));
  EXPECT_TRUE(holds(x[zeros({0}, int32)], "int32[0,3,2]", {}));
}

TEST(Indexing, ArraysOutOfRangeAreClamped) {
  const Array x = counting({300});
  EXPECT_TRUE(holds(x[array({-301, 300})], "int32[2]", {0, 299}));
  EXPECT_TRUE(holds(x[array(-1, int8)], "int32[]", {299}));
  EXPECT_TRUE(holds(x[array(std::numeric_limits<std::uint64_t>::max())], "int32[]", {299}));
  const auto pick = jit([](const Array& from, const Array& i) { return from[i]; });
  EXPECT_TRUE(holds(pick(x, array(-2)), "int32[]", {298}));
  EXPECT_TRUE(holds(pick(x, array(1000)), "int32[]", {299}));
}

TEST(Indexing, UpdatesOfSlices) {
  const Array x = counting({2, 4});
  EXPECT_TRUE(holds(x.at(1, -1).set(-1), "int32[2,4]", {0, 1, 2, 3, 4, 5, 6, -1}));
  EXPECT_TRUE(holds(x.at(ellipsis, slice(1, 3)).add(array({10, 20})), "int32[2,4]",
                    {0, 11, 22, 3, 4, 15, 26, 7}));
  EXPECT_TRUE(holds(x.at(0, slice({}, {}, -2)).set(array({10, 20})), "int32[2,4]",
                    {0, 20, 2, 10, 4, 5, 6, 7}));
  EXPECT_TRUE(holds(x.at(slice(), newaxis, 2).multiply(array({{2}, {3}})), "int32[2,4]",
                    {0, 1, 4, 3, 4, 5, 18, 7}));
  EXPECT_TRUE(holds(x.at(slice(0, 0)).set(1), "int32[2,4]", {0, 1, 2, 3, 4, 5, 6, 7}));
  EXPECT_TRUE(holds(x.at(ellipsis).min(3), "int32[2,4]", {0, 1, 2, 3, 3, 3, 3, 3}));
}

TEST(Indexing, UpdatesAtArrays) {
  const Array x = counting({2, 4});
  const Array i = array({3, 0, -1, 9});
  EXPECT_TRUE(holds(x.at(0, i).add(10), "int32[2,4]", {10, 1, 2, 23, 4, 5, 6, 7}));
  EXPECT_TRUE(holds(x.at(slice({}, {}, -1), i).max(counting({2, 4})), "int32[2,4]",
                    {5, 1, 2, 6, 4, 5, 6, 7}));
  EXPECT_TRUE(
      holds(x.at(1, i).set(array({10, 20, 30, 40})), "int32[2,4]", {0, 1, 2, 3, 20, 5, 6, 30}));
  EXPECT_TRUE(holds(x.at(array(2)).set(0), "int32[2,4]", {0, 1, 2, 3, 4, 5, 6, 7}));
  EXPECT_TRUE(holds(x.at(array(-1), slice(1, {})).set(0), "int32[2,4]", {0, 1, 2, 3, 4, 0, 0, 0}));
}

TEST(Indexing, TakeFillsWhatIsOutOfRange) {
  const Array x = counting({2, 3});
  EXPECT_TRUE(holds(take(x, array({{5, -6}})), "int32[1,2]", {5, 0}));
  EXPECT_TRUE(holds(take(x, array({2, 3}), 1), "int32[2,2]", {2, -2147483648, 5, -2147483648}));
  EXPECT_TRUE(holds(take(x * 1.0, array({-3, 1}), 0), "float32[2,3]",
                    {expected::nan, expected::nan, expected::nan, 3, 4, 5}));
  EXPECT_TRUE(holds(take_along_axis(x, array({{2, -3}}), 1), "int32[2,2]", {2, 0, 5, 3}));
  EXPECT_TRUE(holds(take_along_axis(x * 1.0, array({{1, 2, 0}}), 0), "float32[1,3]",
                    {3, expected::nan, 2}));
}

TEST(Indexing, DynamicSlices) {
  const Array x = counting({3, 3});
  EXPECT_TRUE(holds(dynamic_slice(x, {array(-2), 7}, {1, 2}), "int32[1,2]", {4, 5}));
  EXPECT_TRUE(holds(dynamic_update_slice(x, zeros({2, 1}, int32), {2, array(1)}), "int32[3,3]",
                    {0, 1, 2, 3, 0, 5, 6, 0, 8}));
}

TEST(Indexing, GradientsAddUpOverRepeatedIndices) {
  const auto f = [](const Array& x) { return sum(square(x[array({2, 0, 2})])); };
  EXPECT_TRUE(holds(grad(f)(scrambled({3})), "float32[3]", {-2.5, 0, -2}));
}

}  // namespace
}  // namespace gx
