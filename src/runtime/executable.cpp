#include "runtime/executable.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "runtime/abi.h"
#include "runtime/float_mode.h"
#include "runtime/host.h"
#include "runtime/loader.h"
#include "runtime/thread_pool.h"

namespace gx::runtime {
namespace {

constexpr int64_t alignment = 64;
constexpr int64_t largest_stack_frame = 4096;

bool can_run(const Hardware& host, const Hardware& target) {
  const bool is_subset =
      host.instructions == InstructionSet::avx512 && target.instructions == InstructionSet::avx2;
  return (host.instructions == target.instructions || is_subset) &&
         host.bfloat16_unit >= target.bfloat16_unit;
}

struct PoolServices : Services {
  explicit PoolServices(ThreadPool& threads) : Services{&forward}, pool(&threads) {}

  static void forward(const Services* self, Task task, const void* closure, int64_t count) {
    static_cast<const PoolServices*>(self)->pool->parallel_for(task, closure, count);
  }

  ThreadPool* pool;
};

int64_t evaluate(const Extent& extent, std::span<const int64_t> sizes) {
  return extent.is_static() ? extent.value() : extent.evaluate(sizes);
}

}  // namespace

struct Executable::Code {
  explicit Code(const Image& image)
      : loaded(image.objects),
        entry(reinterpret_cast<Entry>(loaded.find(entry_symbol))),
        suits_host(can_run(host_hardware(), image.hardware)) {}

  LoadedCode loaded;
  Entry entry;
  bool suits_host;
};

Executable::Executable(Image image)
    : image_(std::move(image)), code_(std::make_unique<Code>(image_)) {}

Executable::~Executable() = default;

void Executable::run(std::span<const void* const> arguments, std::span<void* const> results,
                     std::span<const int64_t> sizes, ThreadPool* pool) const {
  if (!code_->suits_host) {
    fail("run", "the program is compiled for {}, but this machine is {}", image_.hardware.text(),
         host_hardware().text());
  }
  require(arguments.size() == image_.parameters.size() && results.size() == image_.results.size(),
          "run", "the program takes {} arguments and gives {} results, not {} and {}",
          image_.parameters.size(), image_.results.size(), arguments.size(), results.size());
  const PoolServices services(pool != nullptr ? *pool : ThreadPool::of_process());

  // The frame is the table of arguments, then the workspace. Wide arithmetic lets an absurd size
  // reach the allocator, which refuses it.
  const int64_t table_size = std::ssize(arguments) + std::ssize(image_.constants) + 1;
  const int64_t table_bytes = round_up(table_size * int64_t{sizeof(void*)}, alignment);
  const __int128_t frame_bytes =
      __int128_t{evaluate(image_.scratch_bytes_per_worker, sizes)} * services.pool->threads() +
      evaluate(image_.arena_bytes, sizes) + table_bytes;
  alignas(alignment) std::array<std::byte, largest_stack_frame> stack;
  const Memory pooled =
      frame_bytes > largest_stack_frame
          ? Memory(static_cast<int64_t>(std::min<__int128_t>(frame_bytes, INT64_MAX)))
          : Memory();
  std::byte* frame = pooled ? pooled.data() : stack.data();

  auto* table = reinterpret_cast<const void**>(frame);
  const void** next = std::ranges::copy(arguments, table).out;
  for (const Memory& constant : image_.constants) *next++ = constant.data();
  *next = sizes.data();

  const FloatMode mode;
  code_->entry(table, results.data(), frame + table_bytes, &services);
}

}  // namespace gx::runtime
