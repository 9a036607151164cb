#pragma once

#include "ir/graph.h"

// The graph's Reduce, Sort and Scatter take regions of elementwise ops on scalars. StableHLO's
// regions may also loop, and work on arrays. Each function here emits its op if the region is of
// the first kind, and otherwise the same computation from ops on whole arrays.
namespace gx::stablehlo {

/// Emits a region from scalars to scalars over whole arrays of one shape.
ir::Values apply_elementwise(const ir::Region& region, const ir::Values& arrays);

/// StableHLO's reduction, whose initial values need not be the combiner's identity.
ir::Values reduce_from(const ir::Values& arrays, const ir::Values& initial, Axes axes,
                       const ir::Region& combiner);

ir::Values emit_sort(const ir::Sort& sort, const ir::Values& arrays);

ir::Values emit_scatter(const ir::Scatter& scatter, const ir::Values& arrays, ir::Value indices,
                        const ir::Values& updates);

}  // namespace gx::stablehlo
