#pragma once

#include "lower/stage.h"

namespace gx::lower {

/// Fusion in registers. A stage without reductions joins a neighbour that visits the same elements,
/// as its prologue or epilogue, and reductions over the same array share one pass. Stores that
/// nothing reads afterwards are dropped.
void merge_stages(Plan& plan);

}  // namespace gx::lower
