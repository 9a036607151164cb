#pragma once

#include "stablehlo/import/translation.h"

namespace gx::stablehlo {

/// The batch and contracting axes that an op lists.
ir::Dot dot_axes(const SourceOp& op);

/// The product along the axes of `dot`, of operands and to a result of any element types.
ir::Value multiply(ir::Dot dot, ir::Value lhs, ir::Value rhs, DType result);

}  // namespace gx::stablehlo
