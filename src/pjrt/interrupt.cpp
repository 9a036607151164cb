#include "pjrt/interrupt.h"

#include <pthread.h>

#include <csignal>
#include <mutex>
#include <thread>
#include <vector>

#include "pjrt/python.h"

namespace gx::pjrt {
namespace {

constexpr std::chrono::milliseconds tick(100);
constexpr int ticks_of_grace = 10;

constinit std::atomic<int> presses = 0;
constinit std::atomic<void (*)(int)> next_handler = nullptr;

void count_press(int signal) {
  ++presses;
  next_handler.load()(signal);
}

/// Puts `count_press` before the present handler, which Python replaces now and then.
void listen() {
  struct sigaction action{};
  sigaction(SIGINT, nullptr, &action);
  const auto handler = action.sa_handler;
  const bool is_first = next_handler == nullptr;
  // Another library's handler may forward to this one, which must not forward back.
  if ((action.sa_flags & SA_SIGINFO) != 0 || handler == SIG_DFL || handler == SIG_IGN ||
      (!is_first && handler != next_handler)) {
    return;
  }
  next_handler = handler;
  action.sa_handler = count_press;
  sigaction(SIGINT, &action, nullptr);
}

}  // namespace

/// A thread that turns presses into cancellations, which a signal handler could neither delay nor
/// ask Python about.
class Watcher {
 public:
  /// It is never destroyed. The child of a fork() has lost the thread, and gets a new watcher.
  static Watcher& of_process() {
    static Watcher* watcher = [] {
      pthread_atfork(nullptr, nullptr, [] { watcher = new Watcher; });
      return new Watcher;
    }();
    return *watcher;
  }

  void add(Interruptible& run) {
    const std::scoped_lock lock(mutex_);
    if (!started_) {
      listen();
      std::thread([this, seen = presses.load()] { watch(seen); }).detach();
      started_ = true;
    }
    if (run.epoch_ < cancelled_before_) run.cancelled_ = true;
    runs_.push_back(&run);
  }

  void remove(Interruptible& run) {
    const std::scoped_lock lock(mutex_);
    std::erase(runs_, &run);
  }

  void cancel_before(int epoch) {
    const std::scoped_lock lock(mutex_);
    cancelled_before_ = std::max(cancelled_before_, epoch);
    for (Interruptible* run : runs_) {
      if (run->epoch_ < epoch) run->cancelled_ = true;
    }
  }

 private:
  [[noreturn]] void watch(int seen) {
    pthread_setname_np(pthread_self(), "gradix-watcher");
    while (true) {
      std::this_thread::sleep_for(tick);
      if (const std::scoped_lock lock(mutex_); !runs_.empty()) listen();
      if (presses == seen) continue;
      seen = presses;
      if (!python_wants_interrupts()) continue;
      std::this_thread::sleep_for(tick * ticks_of_grace);
      cancel_before(seen);
    }
  }

  std::mutex mutex_;
  std::vector<Interruptible*> runs_;
  int cancelled_before_ = 0;
  bool started_ = false;
};

Interruptible::Interruptible(int epoch) : epoch_(epoch) { Watcher::of_process().add(*this); }
Interruptible::~Interruptible() { Watcher::of_process().remove(*this); }

int Interruptible::current_epoch() { return presses; }
void Interruptible::cancel_all() { Watcher::of_process().cancel_before(++presses); }

}  // namespace gx::pjrt
