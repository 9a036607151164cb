#include "ir/ops/movement.h"
#include "ir/axes.h"
#include "ir/build.h"
#include "ir/checks.h"

namespace gx::ir {

Type Broadcast::infer(const Type& x) const {
  Type result{x.dtype, shape};
  require(std::ssize(axes) == x.rank(), name, "{} needs one result axis per axis, not {}", x,
          listed(axes));
  require_axes(name, "axes", axes, result);
  for (int axis = 0; axis < x.rank(); ++axis) {
    require(x.shape[axis] == 1 || may_equal(x.shape[axis], shape[axes[axis]]), name,
            "cannot broadcast {} to {} along axes {}", x, result, listed(axes));
  }
  return result;
}

Type Reshape::infer(const Type& x) const {
  Type result{x.dtype, shape};
  require_valid(name, result);
  require(may_equal(x.size(), result.size()), name, "{} and {} have different sizes", x, result);
  return result;
}

Type Transpose::infer(const Type& x) const {
  require(std::ssize(permutation) == x.rank(), name, "{} does not permute the axes of {}",
          listed(permutation), x);
  require_axes(name, "axes", permutation, x);
  return {x.dtype, pick(x.shape, permutation)};
}

Type Reverse::infer(const Type& x) const {
  require_axes(name, "axes", axes, x);
  return x;
}

}  // namespace gx::ir
