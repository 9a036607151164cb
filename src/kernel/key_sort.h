#pragma once

#include "kernel/sort.h"
#include "kernel/strips.h"

namespace gx::kernel {

/// A position then fits in one word with a key of 32 bits.
inline constexpr int64_t max_key_sort_length = (int64_t{1} << 32) - 2;

/// Sorts as `sort` does, by unsigned integers of each point that rise and are compared in turn.
void key_sort(Block& block, const Sweep& sweep, const Exprs& keys, Extent length,
              const Workers& workers);

}  // namespace gx::kernel
