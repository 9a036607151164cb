#include "array/expected.h"

// The expected values are those of NumPy, JAX and Optax.
namespace gx {
namespace {

using namespace expected;

TEST(Linalg, Matmul) {
  EXPECT_TRUE(holds(matmul(counting({3}), counting({3})), "int32[]", {5}));
  EXPECT_TRUE(holds(matmul(counting({2, 3}), counting({3})), "int32[2]", {5, 14}));
  EXPECT_TRUE(holds(matmul(counting({3}), counting({2, 3, 2})), "int32[2,2]", {10, 13, 28, 31}));
  EXPECT_TRUE(holds(matmul(counting({2, 3}), counting({3, 2})), "int32[2,2]", {10, 13, 28, 40}));
  EXPECT_TRUE(holds(matmul(counting({2, 3}), counting({2, 3, 2})), "int32[2,2,2]",
                    {10, 13, 28, 40, 28, 31, 100, 112}));
  EXPECT_TRUE(holds(matmul(counting({2, 1, 1, 2}), counting({3, 2, 1})), "int32[2,3,1,1]",
                    {1, 3, 5, 3, 13, 23}));
  EXPECT_TRUE(holds(matmul(counting({2, 0}), counting({0, 2})), "int32[2,2]", {0, 0, 0, 0}));
  EXPECT_TRUE(holds(matmul(eye(2, bool_), array({true, false})), "bool[2]", {1, 0}));
  EXPECT_TRUE(holds(matmul(counting({2, 2}), scrambled({2})), "float32[2]", {0.5, -1}));
}

TEST(Linalg, OtherProducts) {
  EXPECT_TRUE(holds(dot(counting({2, 3}), counting({2, 3, 2})), "int32[2,2,2]",
                    {10, 13, 28, 31, 28, 40, 100, 112}));
  EXPECT_TRUE(holds(outer(counting({2, 1}), counting({3})), "int32[2,3]", {0, 0, 0, 0, 1, 2}));
  EXPECT_TRUE(holds(tensordot(counting({2, 2, 3}), counting({2, 3})), "int32[2]", {55, 145}));
  EXPECT_TRUE(holds(dot(counting({2}), 3), "int32[2]", {0, 3}));
  EXPECT_TRUE(holds(tensordot(counting({2, 3, 2}), counting({3, 2}), {0, 1}, {1, 0}), "int32[2]",
                    {100, 115}));
}

TEST(Linalg, EinsumOfOneOperand) {
  EXPECT_TRUE(holds(einsum("ba", counting({2, 3})), "int32[3,2]", {0, 3, 1, 4, 2, 5}));
  EXPECT_TRUE(holds(einsum("ii", counting({3, 3})), "int32[]", {12}));
  EXPECT_TRUE(holds(einsum("iji->ji", counting({2, 3, 2})), "int32[3,2]", {0, 7, 2, 9, 4, 11}));
  EXPECT_TRUE(holds(einsum("iii->i", counting({2, 2, 2})), "int32[2]", {0, 7}));
  EXPECT_TRUE(holds(einsum("i...->...", counting({2, 3})), "int32[3]", {3, 5, 7}));
}

TEST(Linalg, EinsumOfSeveral) {
  EXPECT_TRUE(holds(einsum("ij, jk -> ki", counting({2, 3}), counting({3, 2})), "int32[2,2]",
                    {10, 28, 13, 40}));
  EXPECT_TRUE(holds(einsum("...ij,...j", counting({2, 1, 2, 2}), counting({3, 2})), "int32[2,3,2]",
                    {1, 3, 3, 13, 5, 23, 5, 7, 23, 33, 41, 59}));
  EXPECT_TRUE(
      holds(einsum("ij,ij->j", counting({1, 3}), counting({2, 3})), "int32[3]", {0, 5, 14}));
  EXPECT_TRUE(
      holds(einsum("ij,kl->k", counting({2, 2}), counting({3, 2})), "int32[3]", {6, 30, 54}));
  EXPECT_TRUE(holds(
      einsum("ab,cd,bc,d", counting({2, 3}), counting({2, 3}), counting({3, 2}), counting({3})),
      "int32[2]", {232, 700}));
  EXPECT_TRUE(
      holds(einsum("i,i,i->", counting({3}), counting({3}), counting({3})), "int32[]", {9}));
  EXPECT_TRUE(
      holds(einsum("iij,jk", counting({2, 2, 3}), counting({3, 2})), "int32[2]", {74, 107}));
}

TEST(Linalg, EinsumSumsInTheWiderType) {
  const Array x = full({3}, 100, int8);
  EXPECT_TRUE(holds(einsum("i,i", {x, x}, int32), "int32[]", {30000}));
  const Array y = array({256.0, 1.0}, bfloat16);
  EXPECT_TRUE(holds(einsum("i,i", {y, y}, float32), "float32[]", {65537}));
}

}  // namespace
}  // namespace gx
