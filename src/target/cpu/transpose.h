#pragma once

#include "target/cpu/routines.h"

namespace gx::cpu {

/// Runs a sweep in tiles, each after transposing the loads that lie across its lanes. Adds nothing
/// and returns false if none do.
bool transpose_loads(kernel::Block& block, kernel::Sweep whole, size_t lane_axis,
                     const Hardware& hardware, Routines& routines);

}  // namespace gx::cpu
