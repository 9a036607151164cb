#pragma once

#include "target/cpu/schedule.h"

// The two ways to lay a reduction over vectors. In each, `along` has been taken out of the sweep.
namespace gx::cpu {

/// For one row of results, each in a lane of its own. A strip of them advances through the reduced
/// axes together.
void reduce_across_lanes(kernel::Block& block, const kernel::Sweep& row, const kernel::Axis& along,
                         const Schedule& plan);

/// `along` is a reduced axis. The lanes share each result, and are folded together at the end.
void reduce_along_lanes(kernel::Block& block, const kernel::Sweep& whole, const kernel::Axis& along,
                        const Schedule& plan);

}  // namespace gx::cpu
