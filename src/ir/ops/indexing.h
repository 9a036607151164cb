#pragma once

#include "ir/rules.h"

// Ops that read or write at indices held in arrays, of any integer type.
namespace gx::ir {

/// Operands: the array, then one scalar start per axis, clamped so that the slice fits.
struct DynamicSlice {
  static constexpr std::string_view name = "dynamic_slice";
  static constexpr Traits traits = {.derivative = Derivative::linear};
  Extents sizes;
  bool operator==(const DynamicSlice&) const = default;

  Type infer(std::span<const Type> operands) const;
  Literal evaluate(const Type& result, std::span<const Literal> operands) const;
  Tangents transpose(Value cotangent, std::span<const Slot> operands) const;
  Batched batch(Extent batch_size, std::span<const Batched> operands) const;
};

/// Operands: the array, the update, then one scalar start per axis, clamped so that it fits.
struct DynamicUpdateSlice {
  static constexpr std::string_view name = "dynamic_update_slice";
  static constexpr Traits traits = {.derivative = Derivative::linear};
  bool operator==(const DynamicUpdateSlice&) const = default;

  Type infer(std::span<const Type> operands) const;
  Literal evaluate(const Type& result, std::span<const Literal> operands) const;
  Tangents transpose(Value cotangent, std::span<const Slot> operands) const;
  Batched batch(Extent batch_size, std::span<const Batched> operands) const;
};

/// How a gather's result, or a scatter's updates, line up with the operand and the indices.
/// The last axis of the indices holds the index vector. Their other axes are, in order, the axes
/// of the slices that are not `window_axes`.
struct IndexMap {
  /// Axes of the slices that run over the operand's remaining axes, in order.
  Axes window_axes;
  /// Operand axes along which a slice has one element and no axis.
  Axes collapsed_axes;
  /// The operand axis that each entry of the index vector gives a start for.
  Axes indexed_axes;
  /// Operand axes that run in step with `index_batch_axes` of the indices.
  Axes operand_batch_axes;
  Axes index_batch_axes;
  bool operator==(const IndexMap&) const = default;

  /// The axes of an operand of this rank that `window_axes` run over.
  Axes operand_window_axes(int rank) const;
};

/// Operands: the array and the indices. Starts are clamped so that each slice fits.
struct Gather {
  static constexpr std::string_view name = "gather";
  static constexpr Traits traits = {.operands = 2, .derivative = Derivative::linear};
  IndexMap map;
  /// One per operand axis; the constant 1 for collapsed and batch axes.
  Extents slice_sizes;
  bool operator==(const Gather&) const = default;

  Type infer(const Type& x, const Type& indices) const;
  Literal evaluate(const Type& result, const Literal& x, const Literal& indices) const;
  Tangents transpose(Value cotangent, const Slot& x, const Slot& indices) const;
  Batched batch(Extent batch_size, const Batched& x, const Batched& indices) const;
};

/// Operands: n arrays, the indices, n updates. It has n results. Updates apply in row-major order
/// of the indices; a slice that does not fit whole is dropped.
struct Scatter {
  static constexpr std::string_view name = "scatter";
  static constexpr Traits traits = {.derivative = Derivative::partly_linear};
  IndexMap map;
  /// From n old scalars and n updates to n new scalars.
  Region combiner;
  bool operator==(const Scatter&) const = default;

  Types infer(std::span<const Type> operands) const;
  Literals evaluate(const Types& results, std::span<const Literal> operands) const;
  Tangents jvp(const Values& results, std::span<const Dual> operands) const;
  Tangents transpose(const Tangents& cotangents, std::span<const Slot> operands) const;
  std::vector<Batched> batch(Extent batch_size, std::span<const Batched> operands) const;
};

}  // namespace gx::ir
