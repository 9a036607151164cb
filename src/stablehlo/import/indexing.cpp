#include "ir/axes.h"
#include "ir/build.h"
#include "ir/checks.h"
#include "stablehlo/import/any_region.h"
#include "stablehlo/import/shared.h"

namespace gx::stablehlo {
namespace {

using namespace ir;

Extents slice_sizes(const SourceOp& op) {
  const std::vector<int64_t> sizes = op.attributes.integers_or_empty("slice_sizes");
  return {sizes.begin(), sizes.end()};
}

Values dynamic_slice(const SourceOp& op) {
  return emit_all(DynamicSlice{slice_sizes(op)}, op.operands);
}

Values dynamic_update_slice(const SourceOp& op) {
  return emit_all(DynamicUpdateSlice{}, op.operands);
}

/// The indices with their vector along the last axis, which renumbers the map's axes of them.
Value vector_last(const SourceOp& op, Value indices, IndexMap& map) {
  const int axis = op.attributes.contains("index_vector_dim") ? op.axis("index_vector_dim") : 0;
  if (axis == indices.rank()) return insert_axis(indices, axis, 1);
  require(!contains(map.index_batch_axes, axis), op.name,
          "axis {} of the indices {} cannot hold both the index vector and a batch", axis,
          indices.type());
  for (int& batch_axis : map.index_batch_axes) batch_axis -= batch_axis > axis ? 1 : 0;
  return move_axis(indices, axis, indices.rank() - 1);
}

Value gather_slices(const SourceOp& op, Extents sizes) {
  IndexMap map{op.axes("offset_dims"), op.axes("collapsed_slice_dims"), op.axes("start_index_map"),
               op.axes("operand_batching_dims"), op.axes("start_indices_batching_dims")};
  const Value indices = vector_last(op, op.operands[1], map);
  Value x = op.operands[0];
  // A slice may have no element along an axis that it drops; what it then holds is unspecified.
  for (const int axis : joined(map.collapsed_axes, map.operand_batch_axes)) {
    if (axis >= std::min<int>(x.rank(), std::ssize(sizes)) || sizes[axis] != 0) continue;
    sizes[axis] = 1;
    if (x.shape()[axis] == 0 && contains(map.collapsed_axes, axis)) x = pad_axis(x, axis, {0, 1});
  }
  return emit(Gather{std::move(map), std::move(sizes)}, x, indices);
}

Value gather(const SourceOp& op) { return gather_slices(op, slice_sizes(op)); }

Value dynamic_gather(const SourceOp& op) { return gather_slices(op, op.constant_shape(2)); }

Values scatter(const SourceOp& op) {
  require(op.operands.size() % 2 == 1, op.name, "takes arrays, indices and as many updates");
  const std::span<const Value> operands = op.operands;
  const size_t count = operands.size() / 2;
  Scatter scatter{{op.axes("update_window_dims"), op.axes("inserted_window_dims"),
                   op.axes("scatter_dims_to_operand_dims"), op.axes("input_batching_dims"),
                   op.axes("scatter_indices_batching_dims")},
                  combiner_of(op)};
  const Value indices = vector_last(op, operands[count], scatter.map);
  const Values arrays = promoted(op, operands.first(count), *scatter.combiner);
  const Values updates = promoted(op, operands.last(count), *scatter.combiner);
  return emit_scatter(scatter, arrays, indices, updates);
}

}  // namespace

Translations indexing_translations() {
  return {
      {"stablehlo.dynamic_slice", variadic, dynamic_slice},
      {"stablehlo.dynamic_update_slice", variadic, dynamic_update_slice},
      {"stablehlo.gather", 2, single(gather)},
      {"stablehlo.dynamic_gather", 3, single(dynamic_gather)},
      {"stablehlo.scatter", variadic, scatter},
  };
}

}  // namespace gx::stablehlo
