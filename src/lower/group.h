#pragma once

#include <vector>

#include "lower/machine.h"
#include "lower/stage.h"

namespace gx::lower {

/// An independent axis that all the stages of a group have, cut into blocks.
struct SharedAxis {
  int64_t extent = 1;
  int64_t block = 1;
  /// Its place among the axes of each stage.
  std::vector<int> positions;
};

/// Stages that run one after another on each tile.
struct Group {
  std::vector<int> stages;
  /// Outermost first. A lone stage has none: it is tiled by its own kind's rule.
  std::vector<SharedAxis> axes;
  bool parallel = false;
};

/// Fusion in tiles. Stages that share outer axes are grouped where the cost model says that keeping
/// what passes between them near the worker saves time. The groups come in running order.
std::vector<Group> group_stages(const Plan& plan, const Machine& machine);

}  // namespace gx::lower
