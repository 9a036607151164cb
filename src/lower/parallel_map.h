#pragma once

#include "ir/graph.h"
#include "kernel/statement.h"
#include "lower/machine.h"

// A scan without carries is a map, whose steps can be the tasks of a grid.
namespace gx::lower {

/// Whether sharing out the steps beats sharing the work of each.
bool shares_steps(const ir::Scan& scan, const Machine& machine);

/// Turns the grids in a block into loops, so that it can be a task.
void serialize(kernel::Block& block);

}  // namespace gx::lower
