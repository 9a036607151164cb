#pragma once

#include <optional>

#include "ir/graph.h"
#include "transform/mask.h"

namespace gx::transform {

/// Where each value has its batch axis. One without is the same for the whole batch.
using BatchAxes = std::vector<std::optional<int>>;

struct Batch {
  ir::Region graph;
  /// Those of the results.
  BatchAxes axes;
};

/// The graph over a batch of `size`. The results flagged in `leading` get their batch axis first,
/// even if they would have none. The answer lives as long as `graph`.
const Batch& batch(const ir::Region& graph, const BatchAxes& axes, Extent size,
                   const Mask& leading = {});

}  // namespace gx::transform
