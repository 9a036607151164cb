#pragma once

#include <llvm/IR/IRBuilder.h>

#include "base/hardware.h"
#include "kernel/expr.h"

namespace gx::cpu {

/// The instructions for one arithmetic node, given its operands: all scalars, or all vectors.
/// `type` is the result's.
llvm::Value* emit_arithmetic(llvm::IRBuilder<>& builder, const Hardware& hardware, kernel::Expr x,
                             llvm::ArrayRef<llvm::Value*> operands, llvm::Type* type);

/// The first `lanes` elements of a vector, filled up with zeros.
llvm::Value* resized(llvm::IRBuilder<>& builder, llvm::Value* vector, int lanes);

}  // namespace gx::cpu
