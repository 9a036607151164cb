#pragma once

#include "kernel/contraction.h"
#include "target/cpu/routines.h"

// Tile products, as blocks of sums in vector registers.
namespace gx::cpu {

kernel::MatrixEngine matrix_engine(const Hardware& hardware);

/// Adds the calls that carry out a product.
void multiply(kernel::Block& block, const kernel::Product& product, const Hardware& hardware,
              Routines& routines);

}  // namespace gx::cpu
