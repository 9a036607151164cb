#pragma once

#include "ir/graph.h"
#include "kernel/expr.h"

// What the graph's elementwise ops mean for one element, of any type but complex.
namespace gx::kernel {

Expr apply(ir::UnaryKind kind, Expr x);
Expr apply(ir::BinaryKind kind, Expr a, Expr b);
Expr apply(ir::Comparison direction, Expr a, Expr b);
/// As ir::Convert. It rounds once.
Expr convert(DType dtype, Expr x);

/// A Unary, Binary, Compare, Select, Convert, Bitcast of equal widths, or Constant of one element.
Expr apply(const ir::Op& op, const Exprs& operands);
/// A region of such ops on scalars.
Exprs apply(const ir::Graph& region, const Exprs& arguments);

/// About how many vector instructions such an op takes on operands of this type.
int cost(const ir::Op& op, DType operand);

}  // namespace gx::kernel
