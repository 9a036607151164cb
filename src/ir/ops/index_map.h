#pragma once

#include "ir/ops/indexing.h"
#include "ir/reference.h"

// What Gather and Scatter share. "The slices" are a gather's result or a scatter's updates.
namespace gx::ir {

/// Checks the map against the operand and the indices, and returns the shape of slices that take
/// `sizes` elements along the operand's axes.
Extents slices_shape(std::string_view op, const IndexMap& map, const Type& x, const Type& indices,
                     const Extents& sizes);

/// The elements along each axis of an operand of this rank that one of the slices takes.
Extents slice_sizes_of(const IndexMap& map, int rank, const Extents& slices);

/// Where in the operand the slice starts that a position in the indices names. It may not fit.
Index slice_start(const IndexMap& map, int rank, const Literal& indices, const Index& position);

}  // namespace gx::ir
