#pragma once

#include "base/hardware.h"
#include "kernel/statement.h"

namespace gx::cpu {

/// Tells each product what far memory is touched between its end and that of the next product.
/// A product keeps the multipliers busy and the memory idle, and a sweep does the opposite, so
/// fetching for one during the other hides most of a sweep's time.
void look_ahead(kernel::Block& program, const Hardware& hardware);

}  // namespace gx::cpu
