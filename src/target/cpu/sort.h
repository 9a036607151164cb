#pragma once

#include "target/cpu/routines.h"

namespace gx::cpu {

/// If the call is of a `kernel::tile_function`, turns it into one of the routine for its keys.
void bind_sort_routine(kernel::Call& call, const Hardware& hardware, Routines& routines);

}  // namespace gx::cpu
