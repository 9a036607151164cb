#include "pjrt/ffi_services.h"

#include <cstdlib>
#include <map>
#include <mutex>

#include "base/error.h"
#include "pjrt/event.h"

namespace gx::pjrt::ffi {
namespace {

constexpr Failure* success = nullptr;

/// Handlers name a type by the address of its number.
struct StateTypes {
  static StateTypes& all() {
    static auto* const types = new StateTypes;
    return *types;
  }

  std::mutex mutex;
  std::map<const int64_t*, TypeInfo> by_id;
};

Failure* set_state(State* set) {
  StateTypes& types = StateTypes::all();
  const std::scoped_lock lock(types.mutex);
  const auto found = types.by_id.find(set->type);
  if (found == types.by_id.end()) {
    return new Failure(c::Code::invalid_argument,
                       "the type of the state is not registered with jax.ffi.register_ffi_type");
  }
  set->self->states[static_cast<int>(set->stage)].reset(set->state, found->second.destroy);
  return success;
}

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
    set_state,
    [](State* get) {
      get->state = get->self->states[static_cast<int>(get->stage)].get();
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

void register_type(int64_t* id, const TypeInfo& info) {
  if (*id == 0) *id = reinterpret_cast<std::intptr_t>(id);
  const std::scoped_lock lock(StateTypes::all().mutex);
  StateTypes::all().by_id[id] = info;
}

void invoke(std::string_view name, Handler handler, Frame frame) {
  frame.api = &api;
  const std::unique_ptr<Failure> failure(handler(&frame));
  if (failure != nullptr) fail(name, "{}", failure->message);
  if (const std::unique_ptr<Future> future(frame.future); future != nullptr) {
    if (const auto& outcome = future->completion->wait()) fail(name, "{}", outcome->message);
  }
}

}  // namespace gx::pjrt::ffi
