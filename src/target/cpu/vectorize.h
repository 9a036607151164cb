#pragma once

#include "target/cpu/routines.h"

namespace gx::cpu {

/// Rewrites a block at the grain of the processor. Afterwards it has no product and no reduction,
/// and each sweep is one point, or one axis of constant extent that fits in a vector.
void vectorize(kernel::Block& block, const Hardware& hardware, Routines& routines);

}  // namespace gx::cpu
