#pragma once

#include "ir/graph.h"

namespace gx::optimize {

/// Replaces each Call by its body and each StopGradient by its operand.
ir::Region inline_calls(const ir::Region& graph);

}  // namespace gx::optimize
