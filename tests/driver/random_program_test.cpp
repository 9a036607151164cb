// Random programs, compiled and run, against the reference evaluator.

#include "support/random_program.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "driver/compile.h"
#include "runtime/thread_pool.h"

namespace gx::driver {
namespace {

using ir::Literal;
using ir::Literals;
using ir::Region;
using test::check_random_programs;

constexpr test::RandomOptions small_arrays = {.elements = 200};
constexpr test::RandomOptions medium_arrays = {.steps = 10, .elements = 3000};
constexpr test::RandomOptions large_arrays = {.steps = 6, .elements = 30'000};

/// An array whose memory starts as junk, and goes on past its end so that stray stores show.
class Fenced {
 public:
  explicit Fenced(const Type& type) : literal_(type, runtime::Memory(bytes(type) + fence_bytes)) {
    std::fill_n(data(), literal_.memory().size(), junk);
  }
  explicit Fenced(const Literal& source) : Fenced(source.type()) {
    std::copy_n(source.data(), bytes(source.type()), data());
  }

  std::byte* data() const { return literal_.data(); }
  const Literal& literal() const {
    const std::span fence(data() + bytes(literal_.type()), fence_bytes);
    expect(std::ranges::count(fence, junk) == fence_bytes, "no store past the end of an array");
    return literal_;
  }

 private:
  static constexpr int64_t fence_bytes = 256;
  static constexpr std::byte junk{0x5a};
  static int64_t bytes(const Type& type) { return type.bytes().value(); }

  Literal literal_;
};

Literals execute(const runtime::Executable& executable, const Types& result_types,
                 const Literals& arguments, std::span<const int64_t> sizes, int threads) {
  const auto& aliases = executable.image().result_aliases;
  const auto inputs = map_each(arguments, [](const Literal& x) { return Fenced(x); });
  std::vector<Fenced> outputs;
  for (size_t i = 0; i < result_types.size(); ++i) {
    outputs.push_back(aliases.at(i) ? inputs[*aliases[i]] : Fenced(result_types[i]));
  }

  runtime::ThreadPool pool(threads);
  executable.run(map_each(inputs, [](const Fenced& x) -> const void* { return x.data(); }),
                 map_each(outputs, [](const Fenced& x) -> void* { return x.data(); }), sizes,
                 &pool);

  for (int i = 0; i < std::ssize(inputs); ++i) {
    expect(contains(aliases, std::optional(i)) || inputs[i].literal() == arguments[i],
           "no store to an argument that holds no result");
  }
  return map_each(outputs, &Fenced::literal);
}

/// One way to compile and run a program.
struct Compiled {
  Hardware hardware = runtime::host_hardware();
  bool donate = false;
  bool symbolic = false;

  Options options_for(const ir::Graph& graph) const {
    const int donated = donate ? static_cast<int>(graph.parameters().size()) : 0;
    return {.hardware = hardware, .donated = axis_range(0, donated), .verify = true};
  }

  Literals operator()(const Region& graph, const Literals& arguments) const {
    const auto [program, sizes] =
        symbolic ? test::with_symbolic_extents(*graph) : test::SymbolicGraph{graph};
    return execute(*compile(program, options_for(*graph)), ir::types_of(graph->results()),
                   arguments, sizes, hardware.threads);
  }
};

Hardware avx2() { return runtime::cap_features(runtime::host_hardware(), "avx2"); }

/// A machine on which modest arrays are cut into many tiles.
Hardware cramped(Hardware hardware = runtime::host_hardware()) {
  hardware.l1_bytes = 2 << 10;
  hardware.l2_bytes = 16 << 10;
  hardware.cores = 8;
  hardware.threads = 3;
  return hardware;
}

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
