#include "runtime/memory.h"

#include <gtest/gtest.h>
#include <sys/resource.h>

#include <cstring>
#include <set>
#include <thread>

#include "runtime/limits.h"
#include "runtime/page_pool.h"
#include "runtime/size_class.h"
#include "support/errors.h"

namespace gx::runtime {
namespace {

constexpr int64_t mebibyte = 1 << 20;

uintptr_t address(const Memory& memory) { return reinterpret_cast<uintptr_t>(memory.data()); }

int64_t page_faults() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_minflt;
}

TEST(SizeClass, CoversEachSizeWithLittleWaste) {
  SizeClass<64, 8> previous(1);
  EXPECT_EQ(previous.index, 0);
  for (int64_t size = 1; size < 200'000; ++size) {
    const SizeClass<64, 8> rounded(size);
    ASSERT_TRUE(size <= rounded.bytes && rounded.bytes < size + std::max<int64_t>(64, size / 7));
    ASSERT_EQ(rounded.index, previous.index + (rounded.bytes != previous.bytes ? 1 : 0));
    previous = rounded;
  }
}

TEST(Memory, BlocksAreAlignedAndDisjoint) {
  std::vector<Memory> blocks;
  for (int64_t size = 0; size < 5 * mebibyte; size += 1 + size / 3) {
    const Memory& block = blocks.emplace_back(size);
    ASSERT_EQ(block.size(), size);
    ASSERT_EQ(address(block) % 64, 0);
    std::memset(block.data(), static_cast<int>(blocks.size()), size);
  }
  for (size_t i = 1; i < blocks.size(); ++i) {
    EXPECT_EQ(blocks[i].data()[0], std::byte(i + 1));
    EXPECT_EQ(blocks[i].data()[blocks[i].size() - 1], std::byte(i + 1));
  }
}

TEST(Memory, CountsItsHandles) {
  const Memory first(10);
  EXPECT_TRUE(first.is_unique());
  Memory second = first;
  EXPECT_EQ(second.data(), first.data());
  EXPECT_FALSE(first.is_unique());
  second = Memory();
  EXPECT_TRUE(first.is_unique());
  EXPECT_FALSE(second);
}

TEST(Memory, AWarmCycleTakesNoPageFaults) {
  const auto cycle = [] {
    for (const int64_t size : {int64_t{100'000}, mebibyte, 3 * mebibyte, mebibyte / 2}) {
      std::memset(Memory(size).data(), 1, size);
    }
  };
  // The start of a large block moves through its first page, which can bare one more at its end.
  for (int i = 0; i < 64; ++i) cycle();
  const int64_t before = page_faults();
  for (int i = 0; i < 8; ++i) cycle();
  EXPECT_EQ(page_faults(), before);
}

TEST(Memory, ResultsThatAnotherThreadDropsAreUsedAgain) {
  int64_t faults = 0;
  for (int cycle = 0; cycle < 4; ++cycle) {
    std::vector<Memory> results;
    std::thread([&] {
      const int64_t before = page_faults();
      for (int i = 0; i < 200; ++i) std::memset(results.emplace_back(100'000).data(), 1, 100'000);
      faults = page_faults() - before;
    }).join();
  }
  EXPECT_LT(faults, 100);
}

TEST(Memory, LargeBlocksStartAtDifferentPageOffsets) {
  std::set<uintptr_t> offsets;
  for (int i = 0; i < 16; ++i) offsets.insert(address(Memory(mebibyte)) % 4096);
  EXPECT_EQ(offsets.size(), 16);
}

TEST(Memory, ImpossibleSizesAreErrors) {
  for (const int64_t size : {memory_limit() + 1, INT64_MAX, int64_t{-1}}) {
    EXPECT_TRUE(test::fails_with(std::to_string(size), [&] { return Memory(size); }));
  }
}

TEST(Memory, HandlesOutliveTheirThreads) {
  const Memory shared(8);
  std::vector<Memory> made(4);
  {
    std::vector<std::jthread> threads;
    threads.reserve(made.size());
    for (Memory& slot : made) {
      threads.emplace_back([&] {
        thread_local Memory dropped_at_exit;
        dropped_at_exit = shared;
        for (int i = 0; i < 2000; ++i) {
          slot = shared;
          slot = Memory(int64_t{i} * 100);
        }
      });
    }
  }
  EXPECT_TRUE(shared.is_unique());
  for (const Memory& memory : made) std::memset(memory.data(), 0, memory.size());
}

TEST(PagePool, ANewSizeDisplacesIdleBlocksButARecurringOneDoesNot) {
  PagePool pool(100 * mebibyte);
  const auto use = [&](int64_t bytes) { pool.put(pool.take(bytes), bytes); };
  use(8 * mebibyte);
  use(12 * mebibyte);
  EXPECT_EQ(pool.idle_bytes(), 12 * mebibyte);
  use(8 * mebibyte);
  EXPECT_EQ(pool.idle_bytes(), 20 * mebibyte);
  pool.release();
  EXPECT_EQ(pool.idle_bytes(), 0);
}

TEST(PagePool, GivesUpOnlyWhenLiveBlocksFillTheLimit) {
  PagePool pool(16 * mebibyte);
  pool.put(pool.take(6 * mebibyte), 6 * mebibyte);
  std::byte* block = pool.take(14 * mebibyte);
  ASSERT_NE(block, nullptr);
  EXPECT_EQ(pool.idle_bytes(), 0);
  EXPECT_EQ(pool.take(3 * mebibyte), nullptr);
  pool.put(block, 14 * mebibyte);
  EXPECT_LE(pool.idle_bytes(), pool.limit() / 2);
}

}  // namespace
}  // namespace gx::runtime
