#pragma once

#include "ir/graph.h"

namespace gx::ir {

/// The reference evaluator: each op's plain meaning, in order. Shapes must be static.
Literals evaluate(const Graph& graph, const Literals& arguments);

}  // namespace gx::ir
