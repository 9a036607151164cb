#include "ir/axes.h"
#include "ir/build.h"
#include "ir/checks.h"
#include "ir/ops/index_map.h"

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

}  // namespace gx::ir
