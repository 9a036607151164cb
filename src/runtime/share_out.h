#pragma once

#include <functional>

#include "runtime/thread_pool.h"

namespace gx::runtime {

/// Calls `work(begin, end)` on ranges that make up 0 to `count`, in parallel if items of about
/// `cycles` each make that worthwhile. It throws what a range threw.
void share_out(ThreadPool& pool, std::int64_t count, double cycles,
               const std::function<void(std::int64_t, std::int64_t)>& work);

}  // namespace gx::runtime
