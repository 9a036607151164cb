#pragma once

#include <optional>

#include "kernel/staging.h"

// Leaving out the blocks of a product that a mask makes needless, as attention's does. They are
// found as the program runs, from both ends of an axis, and leaving them out changes no bit.
namespace gx::kernel {

/// A simple condition on the rows and on many `columns`, where alone the finals use the sum.
std::optional<Expr> condition_of_use(const std::vector<Store>& finals, Expr sum,
                                     const Axis& columns);

/// Adds the product, less the panels at either end in which `used`, a bool, never holds.
void multiply_where_used(Block& block, const Product& product, const Operand& used);

/// Whether a deep operand reads an array that a mask has filled with zeros.
bool is_masked(const Operand& operand);

struct Stretch {
  Index first;
  Index length;
};

/// The part of the depth outside which the left side is zero and the right side finite.
Stretch needed_depth(Block& block, const Operand& left, const Operand& right,
                     const ProductFormat& format);

}  // namespace gx::kernel
