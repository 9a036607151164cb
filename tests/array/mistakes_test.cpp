#include <gmock/gmock.h>

#include "array/expected.h"

namespace gx {
namespace {

class Mistakes : public testing::Test {
 protected:
  const Array x = zeros({2, 3});
  const Array v = zeros({2});
};

TEST_F(Mistakes, Operators) {
  Array y = x;
  EXPECT_FAILS(x + v, "add: cannot broadcast float32[2,3] and float32[2] together");
  EXPECT_FAILS(y *= v, "multiply: cannot broadcast float32[2,3] and float32[2] together");
  EXPECT_FAILS(
      x & 1, "bitwise_and: needs bools or integers of a common type, not float32[2,3] and int32[]");
  EXPECT_FAILS(-(x > 0), "negative: cannot negate bool[2,3]; use logical_not");
  EXPECT_FAILS(clip(x, v, 1), "clip: cannot broadcast float32[2,3] and float32[2] together");
}

TEST_F(Mistakes, IntegersThatDoNotFit) {
  EXPECT_FAILS(zeros({}, uint8) + 256, "add: the integer 256 does not fit uint8");
  EXPECT_FAILS(zeros({}, uint32) < -1, "less: the integer -1 does not fit uint32");
  EXPECT_FAILS(arange(300, int8), "arange: the integer 299 does not fit int8");
  EXPECT_FAILS(power(arange(2), -1), "power: cannot raise int32[2] to the negative power -1");
}

TEST_F(Mistakes, Creation) {
  EXPECT_FAILS(zeros({2, -1}), "zeros: the shape [2, -1] has a negative extent");
  EXPECT_FAILS(ones({1LL << 40, 1LL << 40}),
               "ones: the shape [1099511627776, 1099511627776] has too many elements");
  EXPECT_FAILS(array({1, 2, 3}, {2, 2}), "array: 3 elements do not fill the shape [2, 2]");
  EXPECT_FAILS(array({{1, 2}, {3}}),
               "array: the lists differ in length; the first ones give the shape [2, 2]");
  EXPECT_FAILS(arange(0, 1, 0), "arange: cannot go from 0 to 1 in steps of 0");
}

TEST_F(Mistakes, Shapes) {
  EXPECT_FAILS(x.reshape({4, -1}), "reshape: cannot reshape float32[2,3] to [4, -1]");
  EXPECT_FAILS(x.item<float>(), "item: needs exactly one element, not float32[2,3]");
  EXPECT_FAILS(sum(x, 2), "sum: axis 2 is out of range for float32[2,3]");
  EXPECT_FAILS(mean(x, {1, -1}), "mean: the axes [1, -1] of float32[2,3] repeat one");
  EXPECT_FAILS(max(zeros({0})), "max: an empty axis of float32[0] has no extreme");
  EXPECT_FAILS(stack({x, v}), "stack: float32[2,3] and float32[2] differ in shape");
  EXPECT_FAILS(concatenate({x, x.T()}),
               "concatenate: float32[2,3] and float32[3,2] may differ only along axis 0");
  EXPECT_FAILS(split(x, 2, 1), "split: cannot cut axis 1 of float32[2,3] into 2 equal sections");
}

TEST_F(Mistakes, Indices) {
  EXPECT_FAILS(x[2], "index: 2 is out of range for axis 0 of float32[2,3]");
  EXPECT_FAILS((x[{0, 0, 0}]), "index: 3 indices are too many for float32[2,3]");
  EXPECT_FAILS(x[v], "index: indices into an array must be integers, not float32[2]");
  EXPECT_FAILS(x[slice(0, 1, 0)], "index: a slice of float32[2,3] has step 0");
  EXPECT_FAILS(x.at(0, -4).add(1), "at.add: -4 is out of range for axis 1 of float32[2,3]");
  EXPECT_FAILS(x.at(0).set(v),
               "at.set: cannot put float32[2] in a part of float32[2,3] with shape [3]");
  EXPECT_FAILS(arange(2).at(0).set(0.5),
               "at.set: cannot put float32[] in int32[2] without an explicit astype");
}

TEST_F(Mistakes, Products) {
  EXPECT_FAILS(
      matmul(x, v),
      "matmul: cannot multiply float32[2,3] by float32[2]: the inner extents 3 and 2 differ");
  EXPECT_FAILS(dot(x, v),
               "dot: the axes [1] of float32[2,3] do not match the axes [0] of float32[2]");
  EXPECT_FAILS(einsum("ij,j", x, v),
               "einsum: the extents of 'j' differ in \"ij,j\" of float32[2,3] and float32[2]");
  EXPECT_FAILS(einsum("i", x), "einsum: the term \"i\" does not fit float32[2,3]");
  EXPECT_FAILS(einsum("ij,j", x), "einsum: \"ij,j\" needs 2 operands, not 1");
  EXPECT_FAILS(einsum("i->j", v),
               "einsum: 'j' must be in an operand, and only once in the output \"j\"");
}

TEST_F(Mistakes, Layers) {
  EXPECT_FAILS(random::normal(v), "random::normal: a key must be a uint32[2], not float32[2]");
  EXPECT_FAILS(nn::softmax(x, 2), "softmax: axis 2 is out of range for float32[2,3]");
  EXPECT_FAILS(nn::rms_norm(x, v), "rms_norm: float32[2] does not fit the input float32[2,3]");
  EXPECT_FAILS(nn::mse(v, v.reshape({2, 1})),
               "mse: float32[2] and the targets float32[2,1] differ in shape");
  EXPECT_FAILS(nn::max_pool(x[newaxis], {3}),
               "max_pool: a window of shape [3] does not fit in float32[1,2,3]");
  EXPECT_FAILS(nn::conv(x[newaxis], ones({1, 2, 4})),
               "conv: the channels of float32[1,2,3] do not match the kernel float32[1,2,4] with "
               "groups = 1");
  EXPECT_FAILS(nn::SGD().step(nn::SGD().init(x), v, 0.1),
               "SGD::step: parameter 0 is float32[2,3], and cannot follow the gradient float32[2]");
}

TEST_F(Mistakes, AllocationsThatCannotBeMet) {
  const auto huge = [](const Array& y) { return arange(1LL << 50, int64) + y.astype(int64)[0]; };
  const auto is_refused = testing::ThrowsMessage<Error>(
      testing::ContainsRegex("out of memory for 9007199254740992 bytes.*mistakes_test.cpp:[0-9]+"));
  EXPECT_THAT([&] { huge(v); }, is_refused);
  EXPECT_THAT([&] { jit(huge)(v); }, is_refused);
  EXPECT_TRUE(expected::holds(v + 1, "float32[2]", {1, 1}));
}

}  // namespace
}  // namespace gx
