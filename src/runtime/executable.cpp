#include "runtime/executable.h"

#include <algorithm>
#include <array>
#include <csetjmp>
#include <exception>

#include "base/error.h"
#include "runtime/abi.h"
#include "runtime/float_mode.h"
#include "runtime/host.h"
#include "runtime/loader.h"
#include "runtime/profile.h"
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

int64_t evaluate(const Extent& extent, std::span<const int64_t> sizes) {
  return extent.is_static() ? extent.value() : extent.evaluate(sizes);
}

/// The services of one run. Compiled code holds nothing that needs to be released, so a jump over
/// its frames ends it, and it need not test for failure after each call.
class Run : Services {
 public:
  Run(const Image& image, const std::vector<const Target*>& targets, std::span<const int64_t> sizes,
      ThreadPool& pool, const Caller& caller, KernelClock* clock)
      : Services{&run_tasks, &make_call, caller.cancelled != nullptr ? caller.cancelled : &never,
                 &cancel, &mark_kernel},
        image_(image),
        targets_(targets),
        sizes_(sizes),
        pool_(pool),
        context_(caller.context),
        clock_(clock) {}

  void enter(Entry entry, const void* const* arguments, void* const* results, void* workspace) {
    if (setjmp(exit_) == 0) return entry(arguments, results, workspace, this);
    if (failure_) std::rethrow_exception(failure_);
    fail("run", "the program was cancelled");
  }

 private:
  static const Run& of(const Services* self) { return *static_cast<const Run*>(self); }

  static void run_tasks(const Services* self, Task task, const void* closure, int64_t count) {
    of(self).pool_.parallel_for(task, closure, count);
  }

  static void make_call(const Services* self, int64_t number, void* const* addresses) {
    of(self).try_call(number, addresses);
    if (of(self).failure_) cancel(self);
  }

  static void mark_kernel(const Services* self, int64_t kernel) {
    if (of(self).clock_ != nullptr) of(self).clock_->start_kernel(kernel);
  }

  [[noreturn]] static void cancel(const Services* self) { std::longjmp(of(self).exit_, 1); }

  void try_call(int64_t number, void* const* addresses) const {
    const ExternalCall& call = image_.calls[number];
    try {
      std::optional<ExternalCall> sized;
      if (!sizes_.empty()) {
        sized.emplace(call).map_extents([&](Extent extent) { return evaluate(extent, sizes_); });
      }
      (*targets_[number])({sized ? *sized : call,
                           {addresses, call.operands.size()},
                           {addresses + call.operands.size(), call.results.size()},
                           pool_,
                           context_});
    } catch (const Error&) {
      failure_ = std::current_exception();
    } catch (const std::exception& error) {
      failure_ = std::make_exception_ptr(Error(call.target + ": " + error.what()));
    }
  }

  static constexpr std::atomic<bool> never = false;
  const Image& image_;
  const std::vector<const Target*>& targets_;
  std::span<const int64_t> sizes_;
  ThreadPool& pool_;
  void* context_;
  KernelClock* clock_;
  mutable std::jmp_buf exit_;
  mutable std::exception_ptr failure_;
};

}  // namespace

struct Executable::Code {
  explicit Code(const Image& image)
      : loaded(image.objects),
        entry(reinterpret_cast<Entry>(loaded.find(entry_symbol))),
        suits_host(can_run(host_hardware(), image.hardware)),
        targets(map_each(image.calls,
                         [](const ExternalCall& call) { return &find_target(call.target); })) {}

  LoadedCode loaded;
  Entry entry;
  bool suits_host;
  std::vector<const Target*> targets;
};

Executable::Executable(Image image)
    : image_(std::move(image)), code_(std::make_unique<Code>(image_)) {}

Executable::~Executable() = default;

void Executable::run(std::span<const void* const> arguments, std::span<void* const> results,
                     std::span<const int64_t> sizes, ThreadPool* pool, const Caller& caller) const {
  if (!code_->suits_host) {
    fail("run", "the program is compiled for {}, but this machine is {}", image_.hardware.text(),
         host_hardware().text());
  }
  require(arguments.size() == image_.parameters.size() && results.size() == image_.results.size(),
          "run", "the program takes {} arguments and gives {} results, not {} and {}",
          image_.parameters.size(), image_.results.size(), arguments.size(), results.size());
  ThreadPool& workers = pool != nullptr ? *pool : ThreadPool::of_process();

  // The frame is the table of arguments, then the workspace. Wide arithmetic lets an absurd size
  // reach the allocator, which refuses it.
  const int64_t table_size = std::ssize(arguments) + std::ssize(image_.constants) + 1;
  const int64_t table_bytes = round_up(table_size * int64_t{sizeof(void*)}, alignment);
  const __int128_t frame_bytes =
      __int128_t{evaluate(image_.scratch_bytes_per_worker, sizes)} * workers.threads() +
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
  std::optional<KernelClock> clock;
  if (image_.kernels != nullptr && Listener::any()) clock.emplace(image_.kernels);
  Run(image_, code_->targets, sizes, workers, caller, clock ? &*clock : nullptr)
      .enter(code_->entry, table, results.data(), frame + table_bytes);
}

}  // namespace gx::runtime
