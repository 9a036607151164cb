#pragma once

#include "kernel/sort.h"

namespace gx::kernel {

/// Sorts as `sort` does, by any ordering.
void merge_sort(Block& block, const Sweep& sweep, const Ordering& ordering);

}  // namespace gx::kernel
