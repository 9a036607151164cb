#include "runtime/thread_pool.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <chrono>
#include <latch>
#include <limits>
#include <thread>
#include <vector>

namespace gx::runtime {
namespace {

template <class Body>
void for_each_task(ThreadPool& pool, int64_t count, const Body& body) {
  const Task task = [](const void* closure, int64_t number, int64_t worker) {
    (*static_cast<const Body*>(closure))(number, worker);
  };
  pool.parallel_for(task, &body, count);
}

/// Whether each task ran once, and no two at the same time under one worker number.
bool runs_correctly(ThreadPool& pool, int64_t count) {
  std::vector<int> runs(count);
  std::vector<std::atomic<bool>> busy(pool.threads());
  for_each_task(pool, count, [&](int64_t task, int64_t worker) {
    runs[task] += busy.at(worker).exchange(true) ? 2 : 1;
    busy[worker] = false;
  });
  return std::ranges::count(runs, 1) == count;
}

/// Runs one task on each of the pool's threads at once, and so returns only if all are there.
template <class Body>
void on_every_worker(ThreadPool& pool, const Body& body) {
  std::latch everyone(pool.threads());
  for_each_task(pool, pool.threads(), [&](int64_t /*task*/, int64_t worker) {
    everyone.arrive_and_wait();
    body(worker);
  });
}

TEST(ThreadPool, RunsEachTaskOnce) {
  for (const int threads : {1, 2, 3, 7}) {
    ThreadPool pool(threads);
    for (int round = 0; round < 300; ++round) ASSERT_TRUE(runs_correctly(pool, round % 20));
    ASSERT_TRUE(runs_correctly(pool, 100'003));
  }
}

TEST(ThreadPool, SleepingWorkersWake) {
  ThreadPool pool(3);
  for (int round = 0; round < 5; ++round) {
    std::atomic<int> present = 0;
    on_every_worker(pool, [&](int64_t worker) { present |= 1 << worker; });
    EXPECT_EQ(present, 0b111);
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

TEST(ThreadPool, AWorkerTakesItsShareInOrderAndThenStealsFromTheEnd) {
  ThreadPool pool(2);
  std::latch first_has_begun(1);
  std::latch others(9);
  std::vector<int64_t> order;
  for_each_task(pool, 10, [&](int64_t task, int64_t worker) {
    if (worker == 0) {
      first_has_begun.count_down();
      return others.wait();
    }
    first_has_begun.wait();
    order.push_back(task);
    others.count_down();
  });
  EXPECT_EQ(order, (std::vector<int64_t>{5, 6, 7, 8, 9, 4, 3, 2, 1}));
}

TEST(ThreadPool, ServesManyCallers) {
  ThreadPool pool(3);
  std::vector<std::jthread> callers(4);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      for (int round = 0; round < 200; ++round) ASSERT_TRUE(runs_correctly(pool, 50));
    });
  }
}

TEST(ThreadPool, WorkersFlushSubnormals) {
  ThreadPool pool(3);
  std::vector<float> halves(3, 1);
  const volatile float smallest = std::numeric_limits<float>::min();
  on_every_worker(pool, [&](int64_t worker) { halves[worker] = smallest / 2; });
  EXPECT_EQ(halves[1], 0);
  EXPECT_EQ(halves[2], 0);
}

TEST(ThreadPool, HasWorkersAgainAfterAFork) {
  ThreadPool pool(3);
  ASSERT_TRUE(runs_correctly(pool, 10));
  const auto child = [&] {
    std::atomic<int> workers = 0;
    on_every_worker(pool, [&](int64_t /*worker*/) { ++workers; });
    std::exit(workers);
  };
  EXPECT_EXIT(child(), testing::ExitedWithCode(3), "");
}

}  // namespace
}  // namespace gx::runtime
