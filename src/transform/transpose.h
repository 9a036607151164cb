#pragma once

#include "ir/graph.h"
#include "transform/mask.h"

namespace gx::transform {

struct Transposed {
  /// From the parameters that are not linear, then the given cotangents, to the parameters'
  /// cotangents that are not known to be zero.
  ir::Region graph;
  /// Which parameters get a cotangent.
  Mask active;
};

/// The transpose of the unknown half of a `Split`, which must be linear in the flagged parameters.
/// The results flagged in `given` have a cotangent, and the `required` parameters get one even if
/// it is zero. The answer lives as long as `graph`.
const Transposed& transpose(const ir::Region& graph, const Mask& linear, const Mask& given,
                            const Mask& required = {});

}  // namespace gx::transform
