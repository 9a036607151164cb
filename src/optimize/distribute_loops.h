#pragma once

#include "ir/graph.h"

namespace gx::optimize {

/// Takes out of each Scan the work that no step waits for, and does it for many steps at once: the
/// products of inputs with weights, random numbers, outputs, and the sums that give gradients of
/// weights. It needs a simplified graph, and may reorder those sums.
ir::Region distribute_loops(const ir::Region& graph);

}  // namespace gx::optimize
