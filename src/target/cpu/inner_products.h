#pragma once

#include "target/cpu/routines.h"

// Products with one narrow side. Vectors run along the depth, so no lane is wasted, and neither
// side is packed if it lies that way already.
namespace gx::cpu::inner_products {

/// Completes a format that has its types.
kernel::ProductFormat format_for(kernel::ProductFormat format, int64_t rows, int64_t columns,
                                 const Hardware& hardware);
/// The share of the multipliers' rate that is reached at this depth.
double efficiency(const kernel::ProductFormat& format, int64_t depth, const Hardware& hardware);

void multiply(kernel::Block& block, const kernel::Product& product, const Hardware& hardware,
              Routines& routines);

}  // namespace gx::cpu::inner_products
