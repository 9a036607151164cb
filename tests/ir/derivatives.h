#pragma once

#include "ir/build.h"

// Just enough of forward and reverse mode to try the ops' rules without the layers above.
namespace gx::ir {

/// The graph that applies one op.
Region graph_of(const Op& op, const Types& operands);

/// From the graph's arguments, then the tangents of those that are `varied`, to the tangents of
/// its inexact results.
Region forward(const Graph& graph, const Axes& varied);

/// Transposes a graph that is linear in its parameters after the first `known`: from those, then
/// the cotangents of its results, to the cotangents of the others.
Region backward(const Graph& linear, size_t known);

}  // namespace gx::ir
