#pragma once

#include "ir/graph.h"

namespace gx::optimize {

/// Removes what no result depends on: nodes, and the operands, carries and results of While, Scan,
/// Case and Barrier. The graph keeps its own parameters.
ir::Region remove_dead_code(const ir::Region& graph);

}  // namespace gx::optimize
