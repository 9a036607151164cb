#include "array/expected.h"

// The expected values are those of NumPy, JAX and Optax.
namespace gx {
namespace {

using namespace expected;

TEST(Reductions, AxesAndKeepdims) {
  const Array x = scrambled({2, 2, 3});
  EXPECT_TRUE(holds(sum(x), "float32[]", {-1.25}));
  EXPECT_TRUE(holds(sum(x, {-1, 0}, keepdims), "float32[1,2,1]", {-1.25, 0}));
  EXPECT_TRUE(holds(prod(x, -1), "float32[2,2]", {0.3125, -0.234375, 0, 0.234375}));
  EXPECT_TRUE(holds(max(x, {0, 1}), "float32[3]", {1.25, 0.5, -0.5}));
  EXPECT_TRUE(holds(min(x, {}, keepdims), "float32[1,1,1]", {-1.25}));
  EXPECT_TRUE(holds(mean(x, -1), "float32[2,2]", {-0.41666666, 0.25, 0, -0.25}));
  EXPECT_TRUE(holds(var(x, {0, 2}), "float32[2]", {0.63368058, 0.72916669}));
  EXPECT_TRUE(holds(gx::std(x, -1, false, 1), "float32[2,2]", {0.87797117, 1, 1, 1}));
  EXPECT_TRUE(holds(any(x > 1, -1), "bool[2,2]", {0, 1, 0, 0}));
  EXPECT_TRUE(holds(all(x, -1), "bool[2,2]", {1, 1, 0, 1}));
}

TEST(Reductions, ResultTypes) {
  EXPECT_TRUE(holds(sum(full({3}, 100, int8)), "int32[]", {300}));
  EXPECT_TRUE(holds(sum(full({3}, 200, uint8)), "uint32[]", {600}));
  EXPECT_TRUE(holds(sum(array({true, true})), "int32[]", {2}));
  EXPECT_TRUE(holds(mean(array({1, 2})), "float32[]", {1.5}));
  EXPECT_TRUE(holds(mean(full({1000}, 60000, float16)), "float16[]", {60000}));
  EXPECT_TRUE(holds(var(complex(array({1, 3}), array({0, 4}))), "float32[]", {5}));
}

TEST(Reductions, EmptyAxes) {
  EXPECT_TRUE(holds(sum(zeros({0, 2}), 0), "float32[2]", {0, 0}));
  EXPECT_TRUE(holds(prod(zeros({0})), "float32[]", {1}));
  EXPECT_TRUE(holds(mean(zeros({0})), "float32[]", {expected::nan}));
  EXPECT_TRUE(holds(logsumexp(zeros({0})), "float32[]", {-inf}));
}

TEST(Reductions, LogsumexpIsStable) {
  const Array x = array({{1000.0, 1001.0}, {-inf, -inf}, {inf, 0.0}}, float32);
  EXPECT_TRUE(holds(logsumexp(x, -1), "float32[3]", {1001.3132, -inf, inf}));
}

TEST(Reductions, ArgmaxTakesTheFirstNanOrExtreme) {
  const Array x = array(
      {{1.0, 3.0, 3.0, 1.0}, {5.0, expected::nan, 9.0, expected::nan}, {-inf, -inf, -inf, -inf}});
  EXPECT_TRUE(holds(argmax(x, 1), "int32[3]", {1, 1, 0}));
  EXPECT_TRUE(holds(argmin(x, -1, keepdims), "int32[3,1]", {0, 1, 0}));
  EXPECT_TRUE(holds(argmax(x), "int32[]", {5}));
  EXPECT_TRUE(holds(argmax(array({false, true, true})), "int32[]", {1}));
}

TEST(Reductions, Cumulative) {
  EXPECT_TRUE(holds(cumsum(counting({2, 3}), 0), "int32[2,3]", {0, 1, 2, 3, 5, 7}));
  EXPECT_TRUE(holds(cumsum(array({{true, false}, {true, true}})), "int32[4]", {1, 1, 2, 3}));
  EXPECT_TRUE(holds(cumprod(scrambled({2, 3}), -1), "float32[2,3]",
                    {-1.25, -0.625, 0.3125, 1.25, 0.3125, -0.234375}));
}

TEST(Reductions, SortsAreStableWithNanLast) {
  const Array x = array({2.0, expected::nan, 0.0, -0.0, -inf, 2.0, -expected::nan}, float32);
  EXPECT_TRUE(holds(sort(x), "float32[7]", {-inf, 0, 0, 2, 2, expected::nan, expected::nan}));
  EXPECT_TRUE(holds(argsort(x), "int32[7]", {4, 2, 3, 0, 5, 1, 6}));
  EXPECT_TRUE(holds(argsort(x, 0, true), "int32[7]", {1, 6, 0, 5, 2, 3, 4}));
  EXPECT_TRUE(
      holds(sort(scrambled({3, 2}), 0), "float32[3,2]", {-1.25, -0.75, -0.5, 0.5, 0.25, 1.25}));
  const auto [values, indices] = top_k(array({{1, 5, 5, 3}, {4, 3, 2, 9}}), 2);
  EXPECT_TRUE(holds(values, "int32[2,2]", {5, 5, 9, 4}));
  EXPECT_TRUE(holds(indices, "int32[2,2]", {1, 2, 3, 0}));
}

}  // namespace
}  // namespace gx
