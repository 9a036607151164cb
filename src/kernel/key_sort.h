#pragma once

#include "kernel/sort.h"

namespace gx::kernel {

/// Sorts one row, a sweep with only its reduced axis, by an unsigned integer of each point.
void key_sort(Block& block, const Sweep& row, Expr key, const Ordering& ordering);

}  // namespace gx::kernel
