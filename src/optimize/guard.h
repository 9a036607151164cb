#pragma once

#include <functional>

#include "ir/graph.h"

// For rewrites that are exact only on some data, and so must be checked at run time.
namespace gx::optimize {

/// One way to compute a value from these operands.
struct Way {
  ir::Values operands;
  std::function<ir::Value(const ir::Values&)> compute;
};

/// A Case that takes the `quick` way if the scalar `is_exact` holds, and else the `plain` one. An
/// operand of the latter that `is_cheap` is made again inside, so that the former need not store
/// it.
ir::Value guarded(ir::Value is_exact, const Way& quick, const Way& plain,
                  const std::function<bool(ir::Value)>& is_cheap);

/// Whether the scalar `so_far` holds, and every element of `holds` too.
ir::Value and_all(ir::Value so_far, ir::Value holds);
ir::Value and_finite(ir::Value so_far, ir::Value x);

}  // namespace gx::optimize
