#include "ir/axes.h"
#include "ir/build.h"
#include "ir/checks.h"
#include "ir/ops/index_map.h"
#include "ir/reference.h"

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

}  // namespace gx::ir
