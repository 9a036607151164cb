#pragma once

#include "ir/graph.h"

namespace gx::optimize {

/// Gives each scatter of rows into a large array its updates in the order of their places. The
/// array can then be made, updated and used a part at a time, as the gradient of an embedding is by
/// an optimizer. The sort is stable, so no result changes. It needs a simplified graph, and leaves
/// one.
ir::Region sort_scatters(const ir::Region& graph);

}  // namespace gx::optimize
