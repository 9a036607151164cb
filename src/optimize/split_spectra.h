#pragma once

#include "ir/graph.h"

namespace gx::optimize {

/// Makes Fourier transforms take and give complex arrays as two real ones, which is how the ops
/// around them will hold them. The program's own parameters and results stay as they lie in memory.
ir::Region split_spectra(const ir::Region& graph);

}  // namespace gx::optimize
