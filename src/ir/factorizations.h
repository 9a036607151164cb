#pragma once

#include <algorithm>

#include "runtime/external.h"

namespace gx::ir {

/// A factorization of matrices up to this size has its batch's members side by side in lanes.
inline constexpr int64_t max_lane_elements = 1024;

/// Whether the call is a factorization that is compiled into the program, and needs no host.
bool is_compiled(const runtime::ExternalCall& call);

/// Whether it is, and finds eigenvalues or singular values by Jacobi's rotations.
bool is_rotated(const runtime::ExternalCall& call);

/// The first of a factorization's operands that is a batch of matrices, and not of vectors.
inline const Type& matrices_of(const runtime::ExternalCall& call) {
  return *std::ranges::max_element(call.operands, {}, &Type::rank);
}

inline int batch_rank(const runtime::ExternalCall& call) { return matrices_of(call).rank() - 2; }

}  // namespace gx::ir
