#include "pjrt/ffi_services.h"

#include <cstdlib>

#include "base/error.h"
#include "pjrt/event.h"

namespace gx::pjrt::ffi {
namespace {

constexpr Failure* success = nullptr;

Failure* unavailable(void* /*arguments*/) {
  return new Failure(c::Code::unimplemented, "Gradix gives handlers no streams and no user data");
}

/// A handler sees a pool of one thread, its own.
constexpr Api api = {
    {sizeof(Api)},
    {{sizeof(Api::Version)}, 0, 3},
    nullptr,
    [](CreateError* error) { return new Failure(error->code, error->message); },
    [](c::Ask<Failure, const char*>* ask) { ask->answer = ask->self->message.c_str(); },
    [](c::On<Failure>* on) { delete on->self; },
    unavailable,
    unavailable,
    unavailable,
    unavailable,
    [](State* set) {
      set->self->states[static_cast<int>(set->stage)] = set->state;
      return success;
    },
    [](State* get) {
      get->state = get->self->states[static_cast<int>(get->stage)];
      return get->state != nullptr ? success : new Failure(c::Code::internal, "no state was set");
    },
    [](Allocate* allocate) {
      const size_t alignment = std::max(allocate->alignment, alignof(std::max_align_t));
      return posix_memalign(&allocate->data, alignment, allocate->size) == 0
                 ? success
                 : new Failure(c::Code::resource_exhausted, "out of memory");
    },
    [](Free* free) {
      std::free(free->data);
      return success;
    },
    [](Schedule* schedule) {
      schedule->task(schedule->data);
      return success;
    },
    [](c::Ask<Context, int64_t*>* ask) {
      *ask->answer = 1;
      return success;
    },
    [](c::On<Future>* create) {
      create->self = new Future{std::make_shared<Completion>()};
      return success;
    },
    [](c::On<Future>* on) {
      std::shared_ptr(on->self->completion)->finish();
      return success;
    },
    [](FailFuture* on) {
      std::shared_ptr(on->self->completion)->finish(*std::unique_ptr<Failure>(on->failure));
      return success;
    },
    [](c::Ask<Context, int64_t>* ask) {
      ask->answer = ask->self->run_id;
      return success;
    },
    [](c::Ask<Context, std::int32_t>* ask) {
      ask->answer = 0;
      return success;
    },
};

}  // namespace

void invoke(std::string_view name, Handler handler, Frame frame) {
  frame.api = &api;
  const std::unique_ptr<Failure> failure(handler(&frame));
  if (failure != nullptr) fail(name, "{}", failure->message);
  if (const std::unique_ptr<Future> future(frame.future); future != nullptr) {
    if (const auto& outcome = future->completion->wait()) fail(name, "{}", outcome->message);
  }
}

}  // namespace gx::pjrt::ffi
