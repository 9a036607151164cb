#include <gmock/gmock.h>

#include <atomic>
#include <latch>
#include <map>
#include <thread>

#include "array/expected.h"
#include "array/state.h"
#include "driver/compile.h"

namespace gx {
namespace {

using expected::holds;
using testing::HasSubstr;

Array cube(const Array& x) { return x * x * x; }
Array increment(const Array& x) { return x + 1; }
const void* address_of(const Array& x) { return x.state()->memory.data(); }

TEST(Jit, ComposesWithVmapAndGrad) {
  EXPECT_TRUE(holds(jit(vmap(grad(cube)))(array({1.0f, 2.0f})), "float32[2]", {3, 12}));
}

TEST(Jit, TracesOncePerSignature) {
  int traces = 0;
  const auto scale = jit([&](const Array& x, int factor) {
    ++traces;
    return x * factor;
  });
  EXPECT_TRUE(holds(scale(array({1, 2}), 2), "int32[2]", {2, 4}));
  EXPECT_TRUE(holds(scale(array({3, 4}), 2), "int32[2]", {6, 8}));
  EXPECT_EQ(traces, 1);
  EXPECT_TRUE(holds(scale(array({3, 4}), 3), "int32[2]", {9, 12}));
  EXPECT_TRUE(holds(scale(array({3, 4, 5}), 2), "int32[3]", {6, 8, 10}));
  EXPECT_TRUE(holds(scale(array({3.0f, 4.0f}), 2), "float32[2]", {6, 8}));
  EXPECT_TRUE(holds(vmap(scale)(array({{1, 2}, {3, 4}}), 2), "int32[2,2]", {2, 4, 6, 8}));
  EXPECT_EQ(traces, 4);
}

struct Layer {
  Array weight;
  std::optional<Array> bias;
  std::string name;
};

TEST(Jit, TakesAndReturnsTrees) {
  const auto apply = jit([](const std::vector<Layer>& layers, const Array& x) {
    std::map<std::string, Array> outputs;
    for (const auto& [weight, bias, name] : layers) {
      outputs[name] = bias ? weight * x + *bias : weight * x;
    }
    return std::tuple(outputs, layers.size(), x);
  });
  const Array x = array({1, 2});
  const auto [outputs, count, same] = apply(std::vector<Layer>{{x, x, "b"}, {-x, {}, "a"}}, x);
  EXPECT_TRUE(holds(outputs.at("a"), "int32[2]", {-1, -4}));
  EXPECT_TRUE(holds(outputs.at("b"), "int32[2]", {2, 6}));
  EXPECT_EQ(count, 2);
  EXPECT_TRUE(holds(same, "int32[2]", {1, 2}));
  const auto renamed = std::get<0>(apply(std::vector<Layer>{{x, {}, "b"}, {-x, x, "c"}}, x));
  EXPECT_TRUE(holds(renamed.at("c"), "int32[2]", {0, -2}));
}

TEST(Jit, TakesManyArraysOrNone) {
  const auto reverse = jit([](const Arrays& xs) { return Arrays(xs.rbegin(), xs.rend()); });
  const Arrays reversed = reverse(split(arange(40), 40));
  for (int i = 0; i < 40; ++i) EXPECT_EQ(reversed[i].item<int>(), 39 - i);
  EXPECT_TRUE(reverse(Arrays()).empty());
  EXPECT_TRUE(holds(jit([] { return arange(3); })(), "int32[3]", {0, 1, 2}));
}

TEST(Jit, TracesAnOperandThatWasMadeFromANumber) {
  const auto scale = jit([](const Array& x, const auto& factor) { return x * factor; });
  EXPECT_TRUE(holds(scale(ones({1}, bfloat16), Operand(2.0)), "bfloat16[1]", {2}));
  EXPECT_TRUE(holds(scale(ones({1}, bfloat16), Operand(3.0)), "bfloat16[1]", {3}));
}

TEST(Jit, FreezesCapturedArraysButNotCapturedTracers) {
  Array captured = array({1.0f});
  const auto shift = [&](const Array& x) { return x + captured; };
  const auto frozen = jit(shift);
  EXPECT_TRUE(holds(frozen(ones({1})), "float32[1]", {2}));
  captured = array({5.0f});
  EXPECT_TRUE(holds(frozen(ones({1})), "float32[1]", {2}));

  const auto live = jit(shift);
  const auto slope = grad([&](const Array& y) {
    captured = y * y;
    return sum(live(ones({1})));
  });
  EXPECT_TRUE(holds(slope(array({3.0f})), "float32[1]", {6}));
  EXPECT_TRUE(holds(slope(array({4.0f})), "float32[1]", {8}));
}

TEST(Jit, CompilesNothingForAWarmCallOrItsGradient) {
  const auto f = jit([](const Array& x) { return sum(sin(x) * x); });
  const Array x = ones({7});
  f(x);
  grad(f)(x);
  const std::int64_t before = driver::compilation_count();
  f(x);
  grad(f)(x);
  EXPECT_EQ(driver::compilation_count(), before);
}

TEST(Program, CompilesAheadOfTheFirstCall) {
  const auto f = jit([](const Array& x) { return tanh(x) * 1.625; });
  const Array x = array({0.0f, 0.0f, 0.0f});
  const std::int64_t before = driver::compilation_count();
  f.lower(x).compile();
  EXPECT_EQ(driver::compilation_count(), before + 1);
  EXPECT_TRUE(holds(f(x), "float32[3]", {0, 0, 0}));
  EXPECT_EQ(driver::compilation_count(), before + 1);
}

TEST(Program, ShowsEachStage) {
  const Program program = jit(cube).lower(zeros({100}));
  EXPECT_THAT(program.text(), HasSubstr("stablehlo.multiply"));
  EXPECT_THAT(program.text("llvm"), HasSubstr("fmul"));
  for (const char* stage : {"fused", "kernel", "vector"}) EXPECT_NE(program.text(stage), "");
}

TEST(Program, NeedsLessArenaWithCheckpoints) {
  // The flip keeps the elements from going through the loops in separate parts.
  const auto block = [](const Array& x) {
    return fori_loop(0, 16, [](const Array&, const Array& y) { return sin(flip(y)); }, x);
  };
  const auto arena_of = [](const auto& step) {
    const auto loss = [&](const Array& x) { return sum(scan(step, x, 16)); };
    return jit(grad(loss)).lower(zeros({1000})).arena_bytes();
  };
  constexpr int row_bytes = 4000;
  EXPECT_GE(arena_of(block), 16 * 16 * row_bytes);
  EXPECT_LE(arena_of(checkpoint(block)), 3 * 16 * row_bytes);
}

TEST(Donation, ReusesTheArgumentsMemory) {
  const auto step = jit(increment, donate(0));
  Array x = arange(1000);
  const void* const address = address_of(x);
  for (int i = 0; i < 3; ++i) x = step(x);
  EXPECT_EQ(address_of(x), address);
  EXPECT_EQ(x[999].item<int>(), 1002);
}

TEST(Donation, SparesArraysThatShareTheMemory) {
  const Array x = arange(4);
  const Array view = x.reshape({2, 2});
  EXPECT_TRUE(holds(jit(increment, donate(0))(x), "int32[4]", {1, 2, 3, 4}));
  EXPECT_TRUE(holds(view, "int32[2,2]", {0, 1, 2, 3}));
}

TEST(Donation, AllowsTheArrayToBeReadInTheSameCall) {
  const auto f = jit([](const Array& a, const Array& b) { return a + flip(b); }, donate(0));
  const Array x = arange(100);
  EXPECT_EQ(f(x, x).to_vector<int>(), std::vector(100, 99));
}

TEST(Donation, TakesABroadcastAndSwapsResults) {
  using Pair = std::pair<Array, Array>;
  const auto swap = jit([](const Pair& p) { return Pair(p.second, p.first); }, donate(0));
  const auto [a, b] = swap(Pair(zeros({3}, int32), arange(3)));
  EXPECT_TRUE(holds(a, "int32[3]", {0, 1, 2}));
  EXPECT_TRUE(holds(b, "int32[3]", {0, 0, 0}));
}

TEST(Donation, IsIgnoredUnderATransformation) {
  const Array x = array({1.0f, 2.0f});
  EXPECT_TRUE(holds(vmap(grad(jit(cube, donate(0))))(x), "float32[2]", {3, 12}));
  EXPECT_TRUE(holds(x, "float32[2]", {1, 2}));
}

TEST(Donation, LeavesAPullbackItsResiduals) {
  const Array x = array({1.0f, 2.0f});
  const auto [y, pullback] = vjp([](const Array& v) { return v * v; }, x);
  const auto consume = jit(increment, donate(0));
  consume(x);
  consume(y);
  EXPECT_TRUE(holds(pullback(ones({2})), "float32[2]", {2, 4}));
}

/// Runs `work(thread)` on several threads, which start together.
void on_threads(const std::function<void(int)>& work) {
  constexpr int count = 6;
  std::latch start(count);
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < count; ++thread) {
    threads.emplace_back([&, thread] {
      start.arrive_and_wait();
      work(thread);
    });
  }
}

TEST(Threads, ShareJittedFunctionsAndArrays) {
  const auto slopes = jit(vmap(grad(cube)));
  const Array twos = full({3}, 2.0f);  // A broadcast that the first reader writes out.
  on_threads([&](int thread) {
    for (int round = 0; round < 50; ++round) {
      const int size = 1 + (thread + round) % 3;
      const auto x = static_cast<float>(thread + round);
      EXPECT_EQ(slopes(full({size}, x)).to_vector<float>(), std::vector(size, 3 * x * x));
      EXPECT_TRUE(holds(slopes(twos), "float32[3]", {12, 12, 12}));
    }
  });
}

TEST(Threads, TransformOneFunctionAtOnce) {
  const auto f = jit([](const Array& x) { return scan(cube, x, 2); });
  on_threads([&](int thread) {
    const Array x = full({2}, 2.0f);
    const Array slopes = thread % 2 == 0 ? vmap(grad(f))(x) : vmap(jacfwd(f))(x);
    EXPECT_TRUE(holds(slopes, "float32[2]", {9 * 256, 9 * 256}));
  });
}

TEST(Threads, RunLargeProgramsAtOnce) {
  const auto total = jit([](const Array& a, const Array& b) { return sum(matmul(a, b)); });
  const Array a = ones({128, 128});
  on_threads([&](int thread) {
    EXPECT_EQ(total(a, full({128, 128}, thread, float32)).item<int>(), thread << 21);
  });
}

TEST(Threads, RaceToDonateAndOnlyOneWins) {
  const auto consume = jit(increment, donate(0));
  const auto read = jit(increment);
  for (int round = 0; round < 20; ++round) {
    const Array x = array({1, 2, 3});
    std::atomic<int> winners = 0;
    on_threads([&](int thread) {
      try {
        EXPECT_TRUE(holds(thread % 2 == 0 ? consume(x) : read(x), "int32[3]", {2, 3, 4}));
        if (thread % 2 == 0) ++winners;
      } catch (const Error& error) {
        EXPECT_THAT(error.what(), HasSubstr("was donated"));
      }
    });
    EXPECT_EQ(winners, 1);
  }
}

}  // namespace
}  // namespace gx
