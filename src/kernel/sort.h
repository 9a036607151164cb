#pragma once

#include <optional>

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
  /// If only so many of the first are ever read, the others need not be stored.
  std::optional<int64_t> wanted;
};

/// Does the sweep's stores with their values stably sorted, as tuples, along its one reduced axis.
void sort(Block& block, const Sweep& sweep, const Ordering& ordering);

}  // namespace gx::kernel
