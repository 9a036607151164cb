#pragma once

#include "kernel/strips.h"

// Running combinations, such as cumulative sums. Each is given as a prefix sweep.
namespace gx::kernel {

/// The position of an independent axis along which the stores are contiguous, if there is one.
std::optional<size_t> contiguous_axis(const Sweep& sweep);

/// Runs the sweep within one task.
void run_in_order(Block& block, const Sweep& sweep);

/// Cuts the reduced axis into parts of `part_length` that run as tasks, and joins their results.
/// The extents must be constants. If `initial` is a constant, the combination must be commutative
/// and have that as its identity.
void run_in_parts(Block& block, const Sweep& sweep, int64_t part_length);

}  // namespace gx::kernel
