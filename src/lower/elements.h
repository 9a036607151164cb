#pragma once

#include <map>
#include <unordered_map>
#include <vector>

#include "ir/graph.h"
#include "kernel/buffer.h"
#include "lower/layout.h"
#include "lower/materialize.h"

namespace gx::lower {

kernel::Indices shape_of(ir::Value value);

/// Writes single elements of a graph's values as expressions. Stored values are loaded, elementwise
/// ops are applied, and ops that move data become maps of the index.
class Elements {
 public:
  /// `buffers` has the buffer of each stored value made so far, and null for the others.
  Elements(const ir::ValueMap<Fate>& fates, const ir::ValueMap<const kernel::Buffer*>& buffers,
           const Layouts& layouts)
      : fates_(fates), buffers_(buffers), layouts_(layouts) {}

  /// Where `guard` is false the index may be out of range, and the result is of no use.
  kernel::Expr at(ir::Value value, kernel::Indices index,
                  kernel::Expr guard = kernel::boolean(true));

  /// Says that a stored value's buffer has only this range of one axis.
  void hold_part(ir::Value value, int axis, ir::Range range) { parts_[value] = {axis, range}; }
  /// The order of a stored value's axes. It is that of the layouts, unless another has been set.
  Axes order(ir::Value value) const;
  void set_order(ir::Value value, Axes order) { orders_[value] = std::move(order); }
  /// Where an element lies in its value's buffer.
  kernel::Index offset(ir::Value value, kernel::Indices index) const;

  /// Where a gather's or scatter's slice element lies in the operand, with its start clamped.
  struct Target {
    kernel::Indices index;
    /// Whether the start needed no clamping.
    kernel::Expr fits;
  };
  Target locate(const ir::IndexMap& map, ir::Value operand, ir::Value indices,
                const kernel::Indices& slices_shape, const kernel::Indices& index,
                kernel::Expr guard);
  /// A dynamic slice's starts, each clamped so that `sizes` fits in the operand.
  kernel::Indices starts(ir::Value operand, std::span<const ir::Value> scalars,
                         const kernel::Indices& sizes);

 private:
  kernel::Expr compute(const ir::Node& node, const kernel::Indices& index, kernel::Expr guard);
  kernel::Expr elementwise(const ir::Node& node, const kernel::Indices& index, kernel::Expr guard);
  kernel::Expr padded(const ir::Node& node, kernel::Indices index, kernel::Expr guard);
  kernel::Expr concatenated(const ir::Node& node, kernel::Indices index, kernel::Expr guard);
  kernel::Expr at_offset(ir::Value value, DType dtype, kernel::Index offset, kernel::Expr guard);

  const ir::ValueMap<Fate>& fates_;
  const ir::ValueMap<const kernel::Buffer*>& buffers_;
  std::unordered_map<ir::Value, std::pair<int, ir::Range>> parts_;
  const Layouts& layouts_;
  std::unordered_map<ir::Value, Axes> orders_;
  /// By the ids of the node, the guard and the index.
  std::map<std::vector<int>, kernel::Expr> computed_;
};

}  // namespace gx::lower
