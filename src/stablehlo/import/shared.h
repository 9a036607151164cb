#pragma once

#include "stablehlo/import/translation.h"

// What several families of translations use.
namespace gx::stablehlo {

/// The translation of an op that passes its operands on.
inline ir::Values pass_through(const SourceOp& op) { return op.operands; }

/// A translation from a function that gives the op's one result.
inline Translate single(ir::Value (*translate)(const SourceOp&)) {
  return [translate](const SourceOp& op) { return ir::Values{translate(op)}; };
}

/// A scalar repeated to this shape. Any other value is returned as it is.
ir::Value spread(ir::Value x, const Extents& shape);

/// Integers that order as the floats do in IEEE 754's total order, from -NaN to NaN. Any other
/// value is returned as it is.
ir::Value total_order_key(ir::Value x);

/// An attribute that holds a low and a high padding for each of `count` axes.
std::vector<ir::Padding> paddings_of(const SourceOp& op, std::span<const int64_t> edges, int count);

/// The region of a reduction or a scatter. A plain binary op becomes the graph's shared region for
/// it, by which the passes and kernels know it.
ir::Region combiner_of(const SourceOp& op, int index = 0);

/// The values in the element types that the combiner takes, which may be wider than theirs.
ir::Values promoted(const SourceOp& op, std::span<const ir::Value> values,
                    const ir::Graph& combiner);

/// Emits a region of scalars over whole arrays of one shape.
ir::Values apply_elementwise(const ir::Region& region, const ir::Values& arrays);

/// StableHLO's reduction, whose initial values need not be the combiner's identity.
ir::Values reduce_from(const ir::Values& arrays, const ir::Values& initial, Axes axes,
                       const ir::Region& combiner);

}  // namespace gx::stablehlo
