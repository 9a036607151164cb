#include "runtime/share_out.h"

#include <exception>
#include <vector>

#include "base/support.h"

namespace gx::runtime {

void share_out(ThreadPool& pool, int64_t count, double cycles,
               const std::function<void(int64_t, int64_t)>& work) {
  constexpr double least_cycles = 6000;
  constexpr double ranges_per_thread = 4;
  if (count == 0) return;
  const double worthwhile = static_cast<double>(count) * std::min(cycles / least_cycles, 1.0);
  const auto ranges =
      static_cast<int64_t>(std::min(worthwhile, ranges_per_thread * pool.threads()));
  if (ranges < 2 || pool.threads() == 1) return work(0, count);

  std::vector<std::exception_ptr> failures(ranges);
  const auto run = [&](int64_t range) {
    try {
      work(count * range / ranges, count * (range + 1) / ranges);
    } catch (...) {
      failures[range] = std::current_exception();
    }
  };
  const Task task = [](const void* closure, int64_t range, int64_t /*worker*/) {
    (*static_cast<decltype(&run)>(closure))(range);
  };
  pool.parallel_for(task, &run, ranges);
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace gx::runtime
