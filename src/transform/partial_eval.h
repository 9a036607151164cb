#pragma once

#include "ir/graph.h"
#include "transform/mask.h"

namespace gx::transform {

/// A graph in two halves: what can be computed from some parameters, and what must wait for the
/// rest.
struct Split {
  /// From the known parameters to the known results, then the residuals.
  ir::Region known;
  /// From the residuals, then the unknown parameters, to the unknown results.
  ir::Region unknown;
  Mask unknown_results;

  int known_count() const { return count(inverse(unknown_results)); }
};

/// Splits a graph, its loops and branches included. The `required` results count as unknown.
/// The answer lives as long as `graph`.
const Split& partial_eval(const ir::Region& graph, const Mask& unknown, const Mask& required = {});

/// A function and its derivative at a point.
struct Linearized {
  /// From the parameters to the results, then the residuals.
  ir::Region forward;
  /// From the residuals and the active parameters' tangents to the active results' tangents.
  ir::Region linear;
  /// Which results have a tangent.
  Mask active;
};

/// `jvp`, then `partial_eval`. The answer lives as long as `graph`.
const Linearized& linearize(const ir::Region& graph, const Mask& active);

}  // namespace gx::transform
