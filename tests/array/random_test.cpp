#include "array/expected.h"

// The expected values are those of NumPy, JAX and Optax.
namespace gx {
namespace {

using namespace expected;

TEST(Random, Keys) {
  EXPECT_TRUE(holds(random::key(42), "uint32[2]", {0, 42}));
  EXPECT_TRUE(holds(random::key(-1), "uint32[2]", {0, 4294967295}));
  EXPECT_TRUE(holds(random::key(0x500000007), "uint32[2]", {5, 7}));
  const Array key = random::key(42);
  EXPECT_TRUE(holds(random::split(key, 3), "uint32[3,2]",
                    {1832780943, 270669613, 64467757, 2916123636, 2465931498, 255383827}));
  EXPECT_TRUE(holds(random::fold_in(key, 7), "uint32[2]", {2547012911, 1371500959}));
}

TEST(Random, Bits) {
  const Array key = random::key(1);
  EXPECT_TRUE(holds(random::bits(key), "uint32[]", {1883912375}));
  EXPECT_TRUE(holds(random::bits(key, {2, 3}), "uint32[2,3]",
                    {1883912375, 2292451390, 1915204986, 1882898417, 3854144420, 2400655036}));
  EXPECT_TRUE(holds(random::bits(key, {5}, uint8), "uint8[5]", {183, 62, 122, 241, 164}));
  EXPECT_TRUE(holds(bitcast(random::bits(key, {2}, uint64), uint32), "uint32[2,2]",
                    {1853169794, 507451445, 4237131848, 1948878966}));
}

TEST(Random, UniformHasTheSameBits) {
  const Array key = random::key(2);
  EXPECT_TRUE(holds(bitcast(random::uniform(key, {3}), uint32), "uint32[3]",
                    {1059326690, 1063685594, 1047236112}));
  EXPECT_TRUE(holds(bitcast(random::uniform(key, {3}, bfloat16), uint16), "uint16[3]",
                    {16080, 16072, 16232}));
  EXPECT_TRUE(holds(bitcast(random::uniform(key, {3}, float16), uint16), "uint16[3]",
                    {15122, 15066, 14382}));
  EXPECT_TRUE(holds(random::uniform(key, {3}, float64), "float64[3]",
                    {0.4240216745024776, 0.1483910835262958, 0.6658618777442711}));
  EXPECT_TRUE(holds(random::uniform(key, {2}, float32, 2, array({3, 9})), "float32[2]",
                    {2.6407909, 8.3042135}));
}

TEST(Random, Integers) {
  const Array key = random::key(3);
  EXPECT_TRUE(holds(random::randint(key, {6}, -5, 10), "int32[6]", {-5, -1, 5, 9, -4, -3}));
  EXPECT_TRUE(holds(random::randint(key, {3}, 0, 2000000000), "int32[3]",
                    {111646283, 326751859, 65972637}));
  EXPECT_TRUE(
      holds(random::randint(key, {6}, 0, 256, uint8), "uint8[6]", {75, 115, 157, 170, 12, 104}));
  EXPECT_TRUE(
      holds(random::randint(key, {6}, -999, 999, int8), "int8[6]", {-53, -13, 29, 42, -116, -24}));
  EXPECT_TRUE(holds(random::randint(key, {3}, 0, 0x100000000, uint32), "uint32[3]",
                    {111646283, 2326751859, 2065972637}));
  EXPECT_TRUE(holds(random::randint(key, {3}, -7, 0x300000000, int64), "int64[3]",
                    {10469982219, 4020364283, 6923951488}));
  EXPECT_TRUE(holds(random::randint(key, {2}, 4, 4), "int32[2]", {4, 4}));
}

TEST(Random, Distributions) {
  const Array key = random::key(4);
  EXPECT_TRUE(holds(random::normal(key, {4}), "float32[4]",
                    {1.1777242, 0.73848104, -1.0801564, 0.3344669}));
  EXPECT_TRUE(holds(random::normal(key, {4}, bfloat16), "bfloat16[4]",
                    {-0.21289062, -0.43945312, 1.328125, -0.76953125}));
  EXPECT_TRUE(holds(random::truncated_normal(key, -1, 2, {4}), "float32[4]",
                    {1.1723214, 0.80254841, -0.60289842, 0.45425478}));
  EXPECT_TRUE(holds(random::gumbel(key, {4}), "float32[4]",
                    {2.0618978, 1.3412863, -0.67592686, 0.77550519}));
  EXPECT_TRUE(holds(random::bernoulli(key, 0.6, Shape{12}), "bool[12]",
                    {0, 0, 1, 0, 1, 1, 1, 0, 0, 1, 1, 1}));
  EXPECT_TRUE(
      holds(random::categorical(key, scrambled({8, 5})), "int32[8]", {3, 2, 4, 2, 1, 1, 4, 4}));
  EXPECT_TRUE(holds(random::categorical(key, scrambled({8, 5}), 0), "int32[5]", {4, 5, 3, 0, 7}));
}

TEST(Random, Permutations) {
  const Array key = random::key(5);
  EXPECT_TRUE(holds(random::permutation(key, 8), "int32[8]", {0, 2, 4, 1, 3, 5, 7, 6}));
  EXPECT_TRUE(
      holds(random::permutation(key, 2000)[slice(0, 5)], "int32[5]", {1745, 1879, 716, 1217, 48}));
  EXPECT_TRUE(
      holds(random::permutation(key, counting({4, 2})), "int32[4,2]", {0, 1, 4, 5, 2, 3, 6, 7}));
}

TEST(Random, WorksUnderJitAndVmap) {
  const auto draw = [](const Array& seed) {
    return random::normal(random::fold_in(random::key(seed), seed), {2});
  };
  EXPECT_TRUE(holds(jit(vmap(draw))(counting({3})), "float32[3,2]",
                    {1.0040143, -0.9063372, -0.24392003, 0.12287012, 0.28395909, -1.528633}));
}

}  // namespace
}  // namespace gx
