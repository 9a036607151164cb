#pragma once

#include "kernel/sort.h"

namespace gx::kernel {

/// Sorts one row, a sweep with only its reduced axis, by any ordering.
void merge_sort(Block& block, const Sweep& row, const Ordering& ordering);

}  // namespace gx::kernel
