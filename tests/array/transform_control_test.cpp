#include "array/expected.h"
#include "driver/compile.h"

namespace gx {
namespace {

using expected::holds;

Array negated(const Array& x) { return -x; }
Array squared(const Array& x) { return x * x; }
Array add_index(const Array& i, const Array& total) { return total + i; }

TEST(Cond, TakesAnyScalarAsItsPredicate) {
  const Array x = array({2, 3});
  EXPECT_TRUE(holds(cond(true, squared, negated, x), "int32[2]", {4, 9}));
  EXPECT_TRUE(holds(cond(0.5, squared, negated, x), "int32[2]", {4, 9}));
  EXPECT_TRUE(holds(cond(x[0] > 2, squared, negated, x), "int32[2]", {-2, -3}));
}

TEST(Cond, LetsEachBranchCaptureItsOwnValues) {
  const auto f = [](const Array& a, const Array& b) {
    return cond(a > b, [&] { return a * a; }, [&] { return 5 * b; });
  };
  const auto [da, db] = vmap(grad(f, argnums<0, 1>))(array({3.0f, 1.0f}), array({2.0f, 2.0f}));
  EXPECT_TRUE(holds(da, "float32[2]", {6, 0}));
  EXPECT_TRUE(holds(db, "float32[2]", {0, 5}));
}

TEST(Cond, KeepsAnUnchosenBranchOutOfABatchsGradient) {
  const auto safe_root = [](const Array& x) {
    return cond(x > 0, [](const Array& y) { return sqrt(y); }, negated, x);
  };
  const auto total = [&](const Array& xs) { return sum(vmap(safe_root)(xs)); };
  EXPECT_TRUE(holds(grad(total)(array({4.0f, 0.0f, -1.0f})), "float32[3]", {0.25, -1, -1}));
}

TEST(Switch, ClampsItsIndex) {
  const auto choose = [](const Array& index) {
    return switch_(
        index,
        std::make_tuple(negated, [](const Array& x) { return x + 1; }, squared), full({}, 3));
  };
  const Array indices = array<std::int64_t>({-1, 0, 1, 2, 1LL << 32});
  EXPECT_TRUE(holds(vmap(choose)(indices), "int32[5]", {-3, -3, 4, 9, 9}));
  EXPECT_TRUE(holds(choose(indices[0]), "int32[]", {-3}));
  EXPECT_TRUE(holds(choose(indices[4]), "int32[]", {9}));
}

struct Collatz {
  Array n;
  Array steps;
};

TEST(WhileLoop, StopsEachExampleOfABatchInItsOwnTime) {
  const auto count = [](const Array& start) {
    const auto step = [](const Collatz& c) {
      return Collatz{where(c.n % 2 == 0, c.n >> 1, 3 * c.n + 1), c.steps + 1};
    };
    return while_loop([](const Collatz& c) { return c.n != 1; }, step,
                      Collatz{start, zeros({}, int32)})
        .steps;
  };
  EXPECT_TRUE(holds(vmap(count)(array({1, 6, 27})), "int32[3]", {0, 8, 111}));
}

TEST(WhileLoop, MayRunInsideGradIfNoGradientPassesThrough) {
  const auto f = [](const Array& x) {
    const auto is_small = [](const Array& y) { return y < 10; };
    return x * while_loop(is_small, squared, stop_gradient(x));
  };
  EXPECT_TRUE(holds(grad(f)(2.0), "float32[]", {16}));
  EXPECT_TRUE(holds(grad(jit(f))(2.0), "float32[]", {16}));
}

TEST(ForiLoop, TakesNumbersOrArraysAsBounds) {
  EXPECT_TRUE(holds(fori_loop(2, 5, add_index, 0), "int32[]", {9}));
  EXPECT_TRUE(holds(fori_loop(5, 2, add_index, 7), "int32[]", {7}));
  const auto up_to = [](const Array& n) { return fori_loop(0, n, add_index, 0); };
  EXPECT_TRUE(holds(vmap(up_to)(array<std::int16_t>({0, 3, 5})), "int16[3]", {0, 3, 10}));
}

TEST(Scan, StacksItsOutputsInEitherDirection) {
  const auto step = [](const Array& total, const Array& x) { return std::pair(total + x, total); };
  const auto [total, before] = scan(step, 0, array({1, 2, 3}));
  EXPECT_TRUE(holds(total, "int32[]", {6}));
  EXPECT_TRUE(holds(before, "int32[3]", {0, 1, 3}));
  EXPECT_TRUE(
      holds(scan(step, 0, array({1, 2, 3}), {.reverse = true}).second, "int32[3]", {5, 3, 0}));
  EXPECT_TRUE(holds(scan(step, 0, zeros({0}, int32)).second, "int32[0]", {}));
}

TEST(Scan, GivesAWeakStartTheTypeOfTheBody) {
  EXPECT_TRUE(holds(scan(add_index, 0, ones({3}, bfloat16)), "bfloat16[]", {3}));
  EXPECT_TRUE(holds(scan([](const Array& x) { return x + 0.5; }, 0, 3), "float32[]", {1.5}));
}

struct Layer {
  Array scale;
  Array shift;
};

TEST(Scan, RunsOverAStructOfStackedLayersAndDifferentiatesIt) {
  const auto model = [](const Layer& layers, const Array& x) {
    return scan([](const Array& y, const Layer& l) { return y * l.scale + l.shift; }, x, layers);
  };
  const Layer slopes = grad(model)(Layer{array({2.0f, 3.0f}), array({1.0f, 1.0f})}, full({}, 5.0f));
  EXPECT_TRUE(holds(slopes.scale, "float32[2]", {15, 11}));
  EXPECT_TRUE(holds(slopes.shift, "float32[2]", {3, 1}));
}

TEST(Scan, IsNotCompiledAgainWhenACapturedArrayChanges) {
  const auto power_of = [](const Array& base) {
    return scan([&](const Array& x) { return x * base; }, 1, 3);
  };
  const Array two = full({}, 2);
  const Array three = full({}, 3);
  EXPECT_EQ(power_of(two).item<int>(), 8);
  const std::int64_t before = driver::compilation_count();
  EXPECT_EQ(power_of(three).item<int>(), 27);
  EXPECT_EQ(driver::compilation_count(), before);
}

}  // namespace
}  // namespace gx
