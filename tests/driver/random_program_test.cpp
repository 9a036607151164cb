// Random programs, compiled and run, against the reference evaluator.

#include "support/random_program.h"

#include <gtest/gtest.h>

#include "driver/compiled.h"

namespace gx::driver {
namespace {

using ir::Literals;
using ir::Region;
using test::avx2;
using test::check_random_programs;
using test::Compiled;
using test::cramped;

constexpr test::RandomOptions small_arrays = {.elements = 200};
constexpr test::RandomOptions medium_arrays = {.steps = 10, .elements = 3000};
constexpr test::RandomOptions large_arrays = {.steps = 6, .elements = 30'000};

TEST(RandomPrograms, Small) { check_random_programs(120, small_arrays, Compiled{}); }

TEST(RandomPrograms, SmallOnAvx2) { check_random_programs(60, small_arrays, Compiled{avx2()}); }

TEST(RandomPrograms, SmallWithDonation) {
  check_random_programs(60, small_arrays, Compiled{.donate = true});
}

TEST(RandomPrograms, SmallWithSymbolicSizes) {
  check_random_programs(40, small_arrays, Compiled{.symbolic = true});
}

TEST(RandomPrograms, MediumInTinyCaches) {
  check_random_programs(40, medium_arrays, Compiled{cramped()});
}

TEST(RandomPrograms, Large) { check_random_programs(12, large_arrays, Compiled{}); }

TEST(RandomPrograms, LargeInTinyCachesWithDonation) {
  check_random_programs(12, large_arrays, Compiled{.hardware = cramped(), .donate = true});
}

TEST(RandomPrograms, LargeInTinyCachesOnAvx2) {
  check_random_programs(8, large_arrays, Compiled{cramped(avx2())});
}

TEST(RandomPrograms, LargeWithSymbolicSizes) {
  check_random_programs(8, large_arrays, Compiled{.symbolic = true});
}

TEST(RandomPrograms, GiveTheSameBitsOnAnyNumberOfThreads) {
  check_random_programs(10, large_arrays, [](const Region& graph, const Literals& arguments) {
    const auto run_on = [&](int threads) {
      Hardware hardware = cramped();
      hardware.threads = threads;
      return Compiled{hardware}(graph, arguments);
    };
    const Literals alone = run_on(1);
    for (const int threads : {2, 3, 7}) {
      const auto verdict = test::near(run_on(threads), alone);
      require(static_cast<bool>(verdict), "run", "{} threads differ from one: {}", threads,
              verdict.message());
    }
    return alone;
  });
}

TEST(RandomPrograms, ReachDonatedResults) {
  int aliased = 0;
  for (int seed = 0; seed < 10; ++seed) {
    const Region graph = test::random_program(seed, small_arrays).graph;
    const auto executable = compile(graph, Compiled{.donate = true}.options_for(*graph));
    for (const auto& alias : executable->image().result_aliases) aliased += alias.has_value();
  }
  EXPECT_GT(aliased, 0);
}

}  // namespace
}  // namespace gx::driver
