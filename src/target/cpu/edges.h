#pragma once

#include <optional>

#include "kernel/statement.h"

namespace gx::cpu {

/// A row's stores as they are away from the edges of pads and rolls, where no guard is needed.
struct Interior {
  std::vector<kernel::Store> stores;
  /// Of one point of the row. It holds on one unbroken stretch.
  kernel::Expr holds;
};

/// Settles each comparison of indices as it is in the middle of the array, if there are any.
std::optional<Interior> interior_of(const std::vector<kernel::Store>& stores,
                                    const kernel::Axis& along);

}  // namespace gx::cpu
