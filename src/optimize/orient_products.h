#pragma once

#include "ir/graph.h"

namespace gx::optimize {

/// Swaps the operands of a Dot that only a Transpose uses, if that removes the Transpose or lets it
/// keep the last axis last. It counts uses, so it needs a graph without dead code, and leaves one.
ir::Region orient_products(const ir::Region& graph);

}  // namespace gx::optimize
