#include <sched.h>

#include <atomic>
#include <thread>

#include "benchmark.h"

namespace bench {
namespace {

constexpr std::int64_t steps_per_call = 20'000;

/// Enough independent chains to fill the FMA units, and few enough to stay in registers.
template <class Vector, int Chains>
struct FmaChains {
  static constexpr double flops_per_step = 2.0 * Chains * sizeof(Vector) / sizeof(float);

  [[gnu::always_inline]] static void run(std::int64_t steps) {
    volatile float unknown = 0x1p-30;  // Too small to move a sum, so that none overflows.
    const Vector factor = Vector{} + unknown;
    Vector sums[Chains];
#pragma GCC unroll 32
    for (Vector& sum : sums) sum = Vector{} + unknown;
    for (; steps > 0; --steps) {
#pragma GCC unroll 32
      for (Vector& sum : sums) sum += sum * factor;
    }
#pragma GCC unroll 32
    for (const Vector& sum : sums) {
      const volatile Vector used [[maybe_unused]] = sum;
    }
  }
};

struct Loop {
  void (*run)(std::int64_t steps);
  double flops_per_step;
};

#ifdef __x86_64__

using Avx512 = FmaChains<float __attribute__((vector_size(64))), 24>;
using Avx2 = FmaChains<float __attribute__((vector_size(32))), 12>;
[[gnu::target("avx512f")]] void run_avx512(std::int64_t steps) { Avx512::run(steps); }
[[gnu::target("avx2,fma")]] void run_avx2(std::int64_t steps) { Avx2::run(steps); }

Loop widest_loop() {
  return __builtin_cpu_supports("avx512f") ? Loop{run_avx512, Avx512::flops_per_step}
                                           : Loop{run_avx2, Avx2::flops_per_step};
}

#else

using Neon = FmaChains<float __attribute__((vector_size(16))), 24>;
void run_neon(std::int64_t steps) { Neon::run(steps); }

Loop widest_loop() { return {run_neon, Neon::flops_per_step}; }

#endif

std::vector<int> allowed_processors() {
  cpu_set_t allowed;
  sched_getaffinity(0, sizeof allowed, &allowed);
  std::vector<int> processors;
  for (int processor = 0; processor < CPU_SETSIZE; ++processor) {
    if (CPU_ISSET(processor, &allowed)) processors.push_back(processor);
  }
  return processors;
}

void stay_on(int processor) {
  cpu_set_t only;
  CPU_ZERO(&only);
  CPU_SET(processor, &only);
  sched_setaffinity(0, sizeof only, &only);
}

}  // namespace

Benchmark fma_peak() {
  const Loop loop = widest_loop();
  const std::vector<int> processors = allowed_processors();
  const auto run = [=](std::int64_t calls) {
    // The work is shared as it goes, so that a slowed processor does not hold up the others.
    std::atomic<std::int64_t> shares = calls * std::ssize(processors);
    std::vector<std::jthread> threads;
    for (const int processor : processors) {
      threads.emplace_back([&, processor] {
        stay_on(processor);
        while (shares-- > 0) loop.run(steps_per_call);
      });
    }
    return gx::Arrays();
  };
  return {.name = "fma_peak",
          .flops = loop.flops_per_step * steps_per_call * processors.size(),
          .load = [=](Inputs&) { return Workload{.run = run}; }};
}

}  // namespace bench
