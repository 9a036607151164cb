#pragma once

#include <optional>

#include "kernel/staging.h"

// Leaving out the blocks of a product that a mask makes needless, as attention's does. They are
// found as the program runs, from both ends of an axis, and leaving them out changes no bit.
namespace gx::kernel {

/// A stretch of an axis that starts at a whole block.
struct Stretch {
  Index first_block;
  Index blocks;
};

/// A simple condition on the rows and `columns`, where alone the finals use the sum, if there is
/// one.
std::optional<Expr> condition_of_use(const std::vector<Store>& finals, Expr sum,
                                     const Axis& columns);

/// The whole blocks of `used.depth` outside which `used.element`, a bool, never holds.
Stretch used_stretch(Block& block, const Operand& used, int64_t block_size);

/// Whether the operand reads an array that a mask has filled with zeros.
bool is_masked(const Operand& operand);

/// The blocks of the depth outside which the left side is zero and the right side finite.
Stretch nonzero_stretch(Block& block, const Operand& left, const Operand& right,
                        int64_t block_size);

}  // namespace gx::kernel
