#pragma once

#include "ir/graph.h"

namespace gx::optimize {

/// Moves work that is the same in every step out of While and Scan, unless it is free to redo or
/// its result would take more memory than its inputs. It needs a simplified graph and leaves one.
ir::Region hoist_invariants(const ir::Region& graph);

}  // namespace gx::optimize
