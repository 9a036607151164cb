#pragma once

#include <atomic>
#include <cstdint>

#include "runtime/abi.h"

namespace gx::runtime {

/// Runs grids of tasks on the calling thread, which is worker 0, and on threads that start at the
/// first need. Many threads may call it at once, also in the child of a fork().
class ThreadPool {
 public:
  /// `threads` counts the caller.
  explicit ThreadPool(int threads);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  /// The pool of `host_hardware().threads` threads. It is never destroyed.
  static ThreadPool& of_process();

  int threads() const { return threads_; }

  /// Runs tasks 0 to count - 1, which must not throw, and returns when all are done.
  ///
  /// Worker i starts on the i-th contiguous share and takes it in order, so that consecutive grids
  /// find their data in the same core's cache; it then steals from the ends of the other shares.
  /// While the pool serves another caller, all the tasks run on this one.
  void parallel_for(Task task, const void* closure, std::int64_t count);

 private:
  class Team;
  Team& team();

  int threads_;
  std::atomic<Team*> team_ = nullptr;
};

}  // namespace gx::runtime
