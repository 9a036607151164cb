#pragma once

#include "ir/graph.h"

namespace gx::lower {

/// The values in which a mask has probably left whole blocks of zeros. It is only a hint.
ir::ValueMap<bool> masked_values(const ir::Graph& graph);

}  // namespace gx::lower
