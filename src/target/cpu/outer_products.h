#pragma once

#include "target/cpu/routines.h"

// The usual form of a product: at each step of the depth, elements of the left side are broadcast
// and multiplied by vectors of the right side.
namespace gx::cpu::outer_products {

/// Completes a format that has its types.
kernel::ProductFormat format_for(kernel::ProductFormat format, int64_t rows, int64_t columns,
                                 const Hardware& hardware);
/// The share of the multipliers' rate that is reached.
double efficiency(const kernel::ProductFormat& format, const Hardware& hardware);

void multiply(kernel::Block& block, const kernel::Product& product, const Hardware& hardware,
              Routines& routines);

}  // namespace gx::cpu::outer_products
