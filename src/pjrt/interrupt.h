#pragma once

#include <atomic>

namespace gx::pjrt {

/// Lives as long as one run of a program with loops. Ctrl-C cancels the run if it was started
/// before the key was pressed and is still going a moment later. The delay lets a training step
/// finish, so that whoever catches KeyboardInterrupt can still save its results.
class Interruptible {
 public:
  /// `epoch` is that of the moment when the program was launched.
  explicit Interruptible(int epoch);
  ~Interruptible();
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;

  /// Counts the presses of Ctrl-C.
  static int current_epoch();
  /// Cancels all that has been launched so far.
  static void cancel_all();

  const std::atomic<bool>& cancelled() const { return cancelled_; }

 private:
  friend class Watcher;
  int epoch_;
  std::atomic<bool> cancelled_ = false;
};

}  // namespace gx::pjrt
