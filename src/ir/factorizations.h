#pragma once

#include "runtime/external.h"

namespace gx::ir {

/// A factorization of matrices up to this size has its batch's members side by side in lanes.
inline constexpr int64_t max_lane_elements = 1024;

/// Whether the call is a factorization that is compiled into the program, and needs no host.
bool is_compiled(const runtime::ExternalCall& call);

/// How many axes of a factorization's arrays run over its batch.
inline int batch_rank(const runtime::ExternalCall& call) { return call.operands[0].rank() - 2; }

}  // namespace gx::ir
