#pragma once

#include "lower/layout.h"

// A step that cannot update its state in place ends by copying it. Of two steps lowered together,
// the second can write where the first read.
namespace gx::lower {

/// Whether a short step would end by copying a large state.
bool copies_state(const ir::Scan& scan, const Layouts& layouts);

/// The body twice in a row, with the first step's slices and then the second's.
ir::Region two_steps(const ir::Scan& scan);

}  // namespace gx::lower
