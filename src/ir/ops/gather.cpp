#include "ir/axes.h"
#include "ir/build.h"
#include "ir/checks.h"
#include "ir/ops/index_map.h"
#include "ir/reference.h"
#include "ir/tangents.h"

namespace gx::ir {

Type Gather::infer(const Type& x, const Type& indices) const {
  require(std::ssize(slice_sizes) == x.rank(), name, "{} needs one slice size per axis, not {}", x,
          listed(slice_sizes));
  Type result{x.dtype, slices_shape(name, map, x, indices, slice_sizes)};
  require_valid(name, result);
  for (const int axis : joined(map.collapsed_axes, map.operand_batch_axes)) {
    require(slice_sizes[axis] == 1, name, "the slice sizes {} must be 1 along axis {} of {}",
            listed(slice_sizes), axis, x);
    require(x.shape[axis] != 0 || may_equal(result.size(), 0), name,
            "cannot take {} from the empty axis {} of {}", result, axis, x);
  }
  return result;
}

Literal Gather::evaluate(const Type& result, const Literal& x, const Literal& indices) const {
  const int rank = x.type().rank();
  const Axes position_axes = other_axes(result.rank(), map.window_axes);
  const Axes windowed = map.operand_window_axes(rank);
  return rearrange(result, x, [&](const Index& index) {
    const Index start = slice_start(map, rank, indices, pick(index, position_axes));
    Index source(rank);
    place(source, windowed, pick(index, map.window_axes));
    for (int axis = 0; axis < rank; ++axis) {
      const int64_t last_start = (x.type().shape[axis] - slice_sizes[axis]).value();
      source[axis] += std::clamp<int64_t>(start[axis], 0, last_start);
    }
    return source;
  });
}

// A scatter drops the slices that a gather clamps, so the indices are clamped first.
Tangents Gather::transpose(Value cotangent, const Slot& x, const Slot& indices) const {
  const Value starts = clamp_indices(map, x.type.shape, slice_sizes, known(name, indices));
  const Scatter scatter{map, combiner(BinaryKind::add, x.type.dtype)};
  return {emit(scatter, zeros(x.type), starts, cotangent), std::nullopt};
}

Batched Gather::batch(Extent batch_size, const Batched& x, const Batched& indices) const {
  Gather batched{with_batch_axis(map, x.axis.has_value(), indices.axis.has_value()), slice_sizes};
  if (x.axis) batched.slice_sizes = inserted(slice_sizes, 0, indices.axis ? 1 : batch_size);
  const auto batch_first = [](const Batched& operand) {
    return operand.axis ? move_axis(operand.value, *operand.axis, 0) : operand.value;
  };
  return {emit(std::move(batched), batch_first(x), batch_first(indices)), 0};
}

}  // namespace gx::ir
