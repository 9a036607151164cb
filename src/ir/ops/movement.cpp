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

Value Broadcast::transpose(Value cotangent, const Slot& x) const {
  Axes kept;  // The result's axes that are not copies, in the operand's order.
  for (int axis = 0; axis < x.type.rank(); ++axis) {
    if (x.type.shape[axis] != 1 || shape[axes[axis]] == 1) kept.push_back(axes[axis]);
  }
  const Value total = sum(cotangent, other_axes(cotangent.rank(), kept));
  Axes in_order = kept;
  std::ranges::sort(in_order);
  const Axes permutation = map_each(kept, [&](int axis) { return position(in_order, axis); });
  return reshape(ir::transpose(total, permutation), x.type.shape);
}

// The batch axis stays behind the axis that it followed, so no elements change order.
Batched Broadcast::batch(Extent batch_size, const Batched& x) const {
  const int axis = *x.axis == 0 ? 0 : axes[*x.axis - 1] + 1;
  return {broadcast(x.value, inserted(shape, axis, batch_size),
                    inserted(shifted(axes, axis), *x.axis, axis)),
          axis};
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

Value Reshape::transpose(Value cotangent, const Slot& x) const {
  return reshape(cotangent, x.type.shape);
}

// The batch axis need not move if the axes before it regroup among themselves.
Batched Reshape::batch(Extent batch_size, const Batched& x) const {
  const Extent before = product(std::span(x.value.shape()).first(*x.axis));
  for (int axis = 0; axis <= std::ssize(shape) && before != 0; ++axis) {
    if (product(std::span(shape).first(axis)) == before) {
      return {reshape(x.value, inserted(shape, axis, batch_size)), axis};
    }
  }
  return {reshape(batch_at(x, 0, batch_size), inserted(shape, 0, batch_size)), 0};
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

Value Transpose::transpose(Value cotangent, const Slot& /*x*/) const {
  return ir::transpose(cotangent, inverse_permutation(permutation));
}

Batched Transpose::batch(Extent /*batch_size*/, const Batched& x) const {
  return {ir::transpose(x.value, inserted(shifted(permutation, *x.axis), *x.axis, *x.axis)),
          x.axis};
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

Value Reverse::transpose(Value cotangent, const Slot& /*x*/) const {
  return emit(*this, cotangent);
}

Batched Reverse::batch(Extent /*batch_size*/, const Batched& x) const {
  return {emit(Reverse{shifted(axes, *x.axis)}, x.value), x.axis};
}

}  // namespace gx::ir
