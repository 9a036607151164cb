#pragma once

#include "ir/graph.h"

namespace gx::optimize {

/// Where one Scan stacks values for another, as a forward pass does for its backward pass, lets the
/// second work out for itself those that follow cheaply from the rest.
ir::Region recompute_residuals(const ir::Region& graph);

}  // namespace gx::optimize
