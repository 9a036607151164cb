#include "ir/ops/movement.h"
#include "ir/axes.h"
#include "ir/build.h"
#include "ir/checks.h"
#include "ir/reference.h"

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

Literal Broadcast::evaluate(const Type& result, const Literal& x) const {
  return rearrange(result, x, [&](const Index& index) {
    Index source = pick(index, axes);
    for (size_t axis = 0; axis < source.size(); ++axis) {
      if (x.type().shape[axis] == 1) source[axis] = 0;
    }
    return source;
  });
}

Type Reshape::infer(const Type& x) const {
  Type result{x.dtype, shape};
  require_valid(name, result);
  require(may_equal(x.size(), result.size()), name, "{} and {} have different sizes", x, result);
  return result;
}

Literal Reshape::evaluate(const Type& result, const Literal& x) const {
  return {result, x.memory()};
}

Type Transpose::infer(const Type& x) const {
  require(std::ssize(permutation) == x.rank(), name, "{} does not permute the axes of {}",
          listed(permutation), x);
  require_axes(name, "axes", permutation, x);
  return {x.dtype, pick(x.shape, permutation)};
}

Literal Transpose::evaluate(const Type& result, const Literal& x) const {
  const Axes inverse = inverse_permutation(permutation);
  return rearrange(result, x, [&](const Index& index) { return pick(index, inverse); });
}

Type Reverse::infer(const Type& x) const {
  require_axes(name, "axes", axes, x);
  return x;
}

Literal Reverse::evaluate(const Type& result, const Literal& x) const {
  return rearrange(result, x, [&](Index index) {
    for (const int axis : axes) index[axis] = result.shape[axis].value() - 1 - index[axis];
    return index;
  });
}

}  // namespace gx::ir
