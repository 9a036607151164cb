#pragma once

#include "kernel/statement.h"

namespace gx::kernel {

/// Runs a sweep whose reduced axes must be visited in order. A store may then read what earlier
/// points stored, as a scatter does, and sees the accumulators with its own point included, as a
/// running sum does. They start from the first point's values, so `initial` is not used.
void run_in_order(Block& block, const Sweep& sweep);

}  // namespace gx::kernel
