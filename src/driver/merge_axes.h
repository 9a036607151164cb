#pragma once

#include "ir/graph.h"

namespace gx::driver {

/// Rewrites a static graph of elementwise ops and broadcasts over as few axes as its broadcasts
/// allow, and at least one. Parameters and results keep their bytes. Any other graph is returned as
/// it is.
ir::Region merge_axes(const ir::Region& graph);

}  // namespace gx::driver
