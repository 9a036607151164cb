#pragma once

#include "ir/graph.h"

namespace gx::transform {

/// The known values to save so that the `unknown` values among `outputs` can be computed later.
/// It saves few: a cheap op is repeated if its operands are at hand anyway, as those in `free` are.
ir::Values choose_residuals(const ir::Graph& graph, const ir::ValueMap<bool>& unknown,
                            const ir::Values& outputs, const ir::Values& free);

}  // namespace gx::transform
