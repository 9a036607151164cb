#pragma once

#include "base/hardware.h"
#include "kernel/statement.h"

namespace gx::cpu {

/// Runs a prefix sweep with the lanes along its reduced axis.
void run_prefix(kernel::Block& block, const kernel::Sweep& sweep, const Hardware& hardware);

}  // namespace gx::cpu
