#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "pjrt/failure.h"

namespace gx::pjrt {

/// The end of some work, which may have failed. Many threads may use it at once.
class Completion {
 public:
  using Outcome = std::optional<Failure>;

  void finish(Outcome outcome = {});
  bool is_done() const { return done_.load(std::memory_order_acquire); }
  const Outcome& wait();
  /// Calls `then` once the work is done: at once, or on the thread that finishes it.
  void when_done(std::function<void(const Outcome&)> then);

 private:
  std::atomic<bool> done_ = false;
  Outcome outcome_;
  std::mutex mutex_;
  std::condition_variable finished_;
  std::vector<std::function<void(const Outcome&)>> waiting_;
};

struct Event {
  std::shared_ptr<Completion> completion;
};

/// A handle for the caller to destroy. Null stands for work that has succeeded already.
Event* make_event(std::shared_ptr<Completion> completion = nullptr);
Event* failed_event(Failure failure);

}  // namespace gx::pjrt
