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

/// The map once a batch axis is put first in the slices, and in the operand, the indices or both.
IndexMap with_batch_axis(IndexMap map, bool in_operand, bool in_indices);

/// Indices of any integer type as int64. Unsigned ones that it cannot hold stay large.
Value as_int64(Value indices);

/// The indices as int64, each moved to the nearest start at which a slice of `sizes` fits `shape`.
Value clamp_indices(const IndexMap& map, const Extents& shape, const Extents& sizes, Value indices);

}  // namespace gx::ir
