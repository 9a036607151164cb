#pragma once

#include "kernel/statement.h"

namespace gx::kernel {

/// A strict order on tuples of scalars.
struct Ordering {
  /// Variables for two tuples, and whether the first belongs before the second.
  Exprs first;
  Exprs second;
  Expr before;
  /// How many tuples there are to sort.
  Extent length;
};

/// Does the sweep's stores with their values stably sorted, as tuples, along its one reduced axis.
void sort(Block& block, const Sweep& sweep, const Ordering& ordering);

}  // namespace gx::kernel
