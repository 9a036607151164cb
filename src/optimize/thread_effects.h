#pragma once

#include "ir/graph.h"

namespace gx::optimize {

/// Makes effects a matter of data: a token passes through each op that has them, in order, and
/// becomes one more result of the graph. So no later pass need know of effects, and yet none can
/// drop, merge, hoist or reorder them. The graph must have no Call.
ir::Region thread_effects(const ir::Region& graph);

}  // namespace gx::optimize
