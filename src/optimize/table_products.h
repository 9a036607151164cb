#pragma once

#include "ir/graph.h"

namespace gx::optimize {

/// Where many entries share the rows of a small table, as the edges of a graph share its nodes,
/// multiplies the table instead of the entries: before rows are gathered, or after they are summed
/// by a scatter. Sums are factored only after a check that the factor is finite. It needs a
/// simplified graph, and leaves one.
ir::Region multiply_tables(const ir::Region& graph);

}  // namespace gx::optimize
