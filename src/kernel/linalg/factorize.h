#pragma once

#include "kernel/linalg/worksheet.h"
#include "runtime/external.h"

// Factorizations that are compiled into the program, in place of a call of the runtime.
// `ir::is_compiled` says which those are.
namespace gx::kernel::linalg {

/// About how many instructions the whole call would take on scalars.
double operations(const runtime::ExternalCall& call);

/// Does what the call would. The sweep has two axes for the batch, and members go side by side
/// along the second. For each of the call's arrays it has a store, and two reduced axes for the
/// rows and columns. An operand is its store's value, and a result goes to its store's target,
/// unless that buffer is empty.
void factorize(Block& block, const Sweep& arrays, const runtime::ExternalCall& call,
               const Workers& workers);

}  // namespace gx::kernel::linalg
