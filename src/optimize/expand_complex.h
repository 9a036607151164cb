#pragma once

#include "ir/graph.h"

namespace gx::optimize {

/// Replaces each complex value by two real ones. The graph's own complex parameters and results
/// become real arrays with a last axis of 2. It needs calls inlined and convolutions decomposed.
ir::Region expand_complex(const ir::Region& graph);

}  // namespace gx::optimize
