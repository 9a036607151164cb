#pragma once

#include "base/hardware.h"
#include "kernel/statement.h"

namespace gx::cpu {

/// Where a loop of a vectorized block visits rows of a large array at indices that it loads, starts
/// to fetch each row some steps early. No processor can foresee those addresses.
void fetch_rows_early(kernel::Block& block, const Hardware& hardware);

}  // namespace gx::cpu
