#pragma once

#include "base/hardware.h"
#include "ir/graph.h"

namespace gx::optimize {

/// Turns a loop over a batch of independent examples inside out. It becomes a Scan without carries
/// over parts of the batch, each of which runs the whole loop and the work around it. A part's
/// state stays near one worker, and no step waits for another worker. A long run of small ops over
/// a batch is split likewise. Sums over the batch may be reordered.
ir::Region split_batches(const ir::Region& graph, const Hardware& hardware);

}  // namespace gx::optimize
