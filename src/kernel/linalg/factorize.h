#pragma once

#include "kernel/linalg/worksheet.h"
#include "runtime/external.h"

// Factorizations that are compiled into the program, in place of a call of the runtime.
namespace gx::kernel::linalg {

/// Whether there is an algorithm for this call that is quicker than making it.
bool can_compile(const runtime::ExternalCall& call);
/// How many axes of the call's arrays run over its batch.
int batch_rank(const runtime::ExternalCall& call);
/// About how many instructions the whole call would take on scalars.
double operations(const runtime::ExternalCall& call);

/// Does what the call would. The sweep's one axis is the batch, and it has a store and two reduced
/// axes, for rows and columns, for each of the call's arrays. An operand is its store's value, and
/// a result goes to its store's target, unless that buffer is empty.
void factorize(Block& block, const Sweep& arrays, const runtime::ExternalCall& call,
               const Workers& workers);

}  // namespace gx::kernel::linalg
