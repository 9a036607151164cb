#pragma once

#include "target/cpu/routines.h"

namespace gx::cpu {

/// Adds a call that copies `rows` by `columns` elements, which are adjacent along a row of `to` and
/// along a column of `from`.
void transpose(kernel::Block& block, const kernel::Tile& to, const kernel::Tile& from,
               kernel::Index rows, kernel::Index columns, const Hardware& hardware,
               Routines& routines);

}  // namespace gx::cpu
