#pragma once

#include "lower/stage.h"

namespace gx::lower {

/// Loop state up to this size gets a private copy, which a target can keep in registers.
inline constexpr int64_t max_private_state_bytes = 256;

/// Merges a plan's stages, and makes them leave its results, of these types, in `destinations`.
Plan fuse(Plan plan, const Buffers& destinations, const Types& types, bool in_loop);

}  // namespace gx::lower
