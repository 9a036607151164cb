#pragma once

#include <array>
#include <memory>

#include "pjrt/ffi_api.h"

namespace gx::pjrt::ffi {

/// What a handler may keep between its stages.
struct Context {
  std::array<std::shared_ptr<void>, 4> states;
  int64_t run_id = 0;
};

/// Says how states of a type are destroyed, and gives the type a number if it has none.
void register_type(int64_t* id, const TypeInfo& info);

/// Runs one stage of a handler to its end, and throws an Error if it fails.
void invoke(std::string_view name, Handler handler, Frame frame);

}  // namespace gx::pjrt::ffi
