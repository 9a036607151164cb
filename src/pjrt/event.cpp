#include "pjrt/event.h"

#include "pjrt/table.h"

namespace gx::pjrt {
namespace {

/// Most events are of finished work. They share this handle, which saves an allocation per call.
constinit Event succeeded;

void wait_for(c::On<Event>& on) {
  if (on.self == &succeeded) return;
  if (const auto& outcome = on.self->completion->wait()) throw Failure(*outcome);
}

}  // namespace

void Completion::finish(Outcome outcome) {
  std::unique_lock lock(mutex_);
  outcome_ = std::move(outcome);
  done_.store(true, std::memory_order_release);
  const auto waiting = std::move(waiting_);
  lock.unlock();
  finished_.notify_all();
  for (const auto& then : waiting) then(outcome_);
}

const Completion::Outcome& Completion::wait() {
  if (!is_done()) {
    std::unique_lock lock(mutex_);
    finished_.wait(lock, [&] { return is_done(); });
  }
  return outcome_;
}

void Completion::when_done(std::function<void(const Outcome&)> then) {
  if (const std::scoped_lock lock(mutex_); !is_done()) return waiting_.push_back(std::move(then));
  then(outcome_);
}

Event* make_event(std::shared_ptr<Completion> completion) {
  return completion == nullptr ? &succeeded : new Event{std::move(completion)};
}

Event* failed_event(Failure failure) {
  const auto completion = std::make_shared<Completion>();
  completion->finish(std::move(failure));
  return make_event(completion);
}

void define_event_functions(Table& table) {
  table.define("Event_Destroy", [](c::On<Event>& on) {
    if (on.self != &succeeded) delete on.self;
  });
  table.answer<bool>("Event_IsReady", [](Event& event) {
    return &event == &succeeded || event.completion->is_done();
  });
  table.define("Event_Error", [](c::On<Event>& on) { wait_for(on); });
  table.define("Event_Await", [](c::On<Event>& on) { wait_for(on); });
  table.define("Event_OnReady", [](c::OnReady& on) {
    if (on.self == &succeeded) return on.callback(nullptr, on.state);
    // The callback may destroy the event.
    const std::shared_ptr<Completion> completion = on.self->completion;
    completion->when_done(
        [callback = on.callback, state = on.state](const Completion::Outcome& outcome) {
          callback(outcome ? new Failure(*outcome) : nullptr, state);
        });
  });
}

}  // namespace gx::pjrt
