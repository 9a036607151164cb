#include "array/expected.h"

// The expected values are those of NumPy, JAX and Optax.
namespace gx {
namespace {

using namespace expected;

TEST(Manipulation, ArraysFromLists) {
  EXPECT_TRUE(holds(array(2.5), "float64[]", {2.5}));
  EXPECT_TRUE(holds(array({{1, 2, 3}, {4, 5, 6}}), "int32[2,3]", {1, 2, 3, 4, 5, 6}));
  EXPECT_TRUE(holds(array({{{1.5}}, {{2.5}}}, bfloat16), "bfloat16[2,1,1]", {1.5, 2.5}));
  EXPECT_TRUE(holds(array(std::vector<std::uint8_t>{1, 2}, {2, 1}), "uint8[2,1]", {1, 2}));
  EXPECT_TRUE(holds(array(std::vector<bool>{true, false}), "bool[2]", {1, 0}));
  EXPECT_TRUE(holds(array(std::vector<float>()), "float32[0]", {}));
}

TEST(Manipulation, Creation) {
  EXPECT_TRUE(holds(zeros({2, 0}), "float32[2,0]", {}));
  EXPECT_TRUE(holds(ones({2}, int8), "int8[2]", {1, 1}));
  EXPECT_TRUE(holds(full({2, 2}, array({1, 2})), "int32[2,2]", {1, 2, 1, 2}));
  EXPECT_TRUE(holds(full_like(ones({2}, float64), 0.1), "float64[2]", {0.1, 0.1}));
  EXPECT_TRUE(holds(arange(4), "int32[4]", {0, 1, 2, 3}));
  EXPECT_TRUE(holds(arange(5, -3, -3), "int32[3]", {5, 2, -1}));
  EXPECT_TRUE(holds(arange(3, 1), "int32[0]", {}));
  EXPECT_TRUE(holds(arange(1, 1.3, 0.1), "float32[4]", {1, 1.1, 1.2, 1.3}));
  EXPECT_TRUE(holds(linspace(0, 1, 4), "float32[4]", {0, 0.33333334, 0.66666669, 1}));
  EXPECT_TRUE(holds(linspace(2, 3, 1), "float32[1]", {2}));
  EXPECT_TRUE(holds(eye(2, 3, 1), "float32[2,3]", {0, 1, 0, 0, 0, 1}));
  EXPECT_TRUE(holds(tril(counting({3, 3}), -1), "int32[3,3]", {0, 0, 0, 3, 0, 0, 6, 7, 0}));
  EXPECT_TRUE(holds(triu(counting({2, 2, 2})), "int32[2,2,2]", {0, 1, 0, 3, 4, 5, 0, 7}));
}

TEST(Manipulation, Axes) {
  const Array x = counting({2, 1, 3});
  EXPECT_TRUE(holds(x.reshape({-1, 2}), "int32[3,2]", {0, 1, 2, 3, 4, 5}));
  EXPECT_TRUE(holds(x.T(), "int32[3,1,2]", {0, 3, 1, 4, 2, 5}));
  EXPECT_TRUE(holds(transpose(x, {-1, 0, 1}), "int32[3,2,1]", {0, 3, 1, 4, 2, 5}));
  EXPECT_TRUE(holds(swapaxes(x, 0, 1), "int32[1,2,3]", {0, 1, 2, 3, 4, 5}));
  EXPECT_TRUE(holds(moveaxis(x, 0, -1), "int32[1,3,2]", {0, 3, 1, 4, 2, 5}));
  EXPECT_TRUE(holds(expand_dims(x, {-1, 0}), "int32[1,2,1,3,1]", {0, 1, 2, 3, 4, 5}));
  EXPECT_TRUE(holds(squeeze(x), "int32[2,3]", {0, 1, 2, 3, 4, 5}));
  EXPECT_TRUE(
      holds(broadcast_to(x, {1, 2, 2, 3}), "int32[1,2,2,3]", {0, 1, 2, 0, 1, 2, 3, 4, 5, 3, 4, 5}));
}

TEST(Manipulation, JoiningAndCutting) {
  const Array x = counting({2, 4});
  EXPECT_TRUE(holds(concatenate({x, full({2, 1}, 0.5)}, -1), "float32[2,5]",
                    {0, 1, 2, 3, 0.5, 4, 5, 6, 7, 0.5}));
  EXPECT_TRUE(holds(stack({x[0], x[1]}, -1), "int32[4,2]", {0, 4, 1, 5, 2, 6, 3, 7}));
  EXPECT_TRUE(holds(split(x, 2, 1)[1], "int32[2,2]", {2, 3, 6, 7}));
  EXPECT_TRUE(holds(split(x, {1, -1}, 1)[1], "int32[2,2]", {1, 2, 5, 6}));
  EXPECT_TRUE(holds(split(x, {3}, 0)[1], "int32[0,4]", {}));
}

TEST(Manipulation, Rearranging) {
  const Array x = counting({2, 3});
  EXPECT_TRUE(holds(tile(x, {2}), "int32[2,6]", {0, 1, 2, 0, 1, 2, 3, 4, 5, 3, 4, 5}));
  EXPECT_TRUE(holds(tile(x, {2, 1, 1}), "int32[2,2,3]", {0, 1, 2, 3, 4, 5, 0, 1, 2, 3, 4, 5}));
  EXPECT_TRUE(holds(repeat(x, 2, 0), "int32[4,3]", {0, 1, 2, 0, 1, 2, 3, 4, 5, 3, 4, 5}));
  EXPECT_TRUE(holds(repeat(x, 2), "int32[12]", {0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5}));
  EXPECT_TRUE(holds(flip(x, 1), "int32[2,3]", {2, 1, 0, 5, 4, 3}));
  EXPECT_TRUE(holds(roll(x, 4, 1), "int32[2,3]", {2, 0, 1, 5, 3, 4}));
  EXPECT_TRUE(holds(roll(x, -1), "int32[2,3]", {1, 2, 3, 4, 5, 0}));
  EXPECT_TRUE(holds(pad(x, {{1, 0}, {0, 2}}, 9), "int32[3,5]",
                    {9, 9, 9, 9, 9, 0, 1, 2, 9, 9, 3, 4, 5, 9, 9}));
  EXPECT_TRUE(holds(diagonal(x, 1), "int32[2]", {1, 5}));
  EXPECT_TRUE(holds(diagonal(x, -1), "int32[1]", {3}));
  EXPECT_TRUE(holds(diagonal(x, 5), "int32[0]", {}));
  EXPECT_TRUE(holds(diagonal(counting({2, 2, 3}), 0, 2, 0), "int32[2,2]", {0, 7, 3, 10}));
  EXPECT_TRUE(holds(trace(x), "int32[]", {4}));
}

}  // namespace
}  // namespace gx
