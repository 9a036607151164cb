#pragma once

#include <array>

#include "pjrt/ffi_api.h"

namespace gx::pjrt::ffi {

/// What a handler may keep between its stages.
struct Context {
  std::array<void*, 4> states{};
  int64_t run_id = 0;
};

/// Runs one stage of a handler to its end, and throws an Error if it fails.
void invoke(std::string_view name, Handler handler, Frame frame);

}  // namespace gx::pjrt::ffi
