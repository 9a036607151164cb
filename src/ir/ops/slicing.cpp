#include "ir/axes.h"
#include "ir/build.h"
#include "ir/checks.h"
#include "ir/ops/movement.h"
#include "ir/reference.h"

namespace gx::ir {

Type Slice::infer(const Type& x) const {
  require(std::ssize(ranges) == x.rank(), name, "{} needs one range per axis, not {}", x,
          ranges.size());
  for (int axis = 0; axis < x.rank(); ++axis) {
    const auto& [start, limit, stride] = ranges[axis];
    require(stride > 0 && may_be_at_most(0, start) && may_be_at_most(start, limit) &&
                may_be_at_most(limit, x.shape[axis]),
            name, "the range {}:{}:{} does not fit axis {} of {}", start, limit, stride, axis, x);
  }
  return {x.dtype, map_each(ranges, &Range::count)};
}

Literal Slice::evaluate(const Type& result, const Literal& x) const {
  return rearrange(result, x, [&](Index index) {
    for (size_t axis = 0; axis < index.size(); ++axis) {
      index[axis] = ranges[axis].start.value() + index[axis] * ranges[axis].stride;
    }
    return index;
  });
}

Type Pad::infer(const Type& x, const Type& fill) const {
  require(fill == Type{x.dtype}, name, "{} must be filled with a {} scalar, not {}", x, x.dtype,
          fill);
  require(std::ssize(axes) == x.rank(), name, "{} needs one padding per axis, not {}", x,
          axes.size());
  Type result = x;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const auto& [low, high, interior] = axes[axis];
    require(interior >= 0, name, "the interior padding {} of {} is negative", interior, x);
    result.shape[axis] = axes[axis].apply(x.shape[axis]);
    require(may_be_at_most(0, result.shape[axis]), name,
            "the edges {} and {} crop more than axis {} of {} holds", low, high, axis, x);
  }
  return result;
}

Literal Pad::evaluate(const Type& result, const Literal& x, const Literal& fill) const {
  const Literal padded = rearrange(result, fill, [](const Index&) { return Index(); });
  for_each_index(x.type().shape, [&](const Index& source) {
    Index target = source;
    for (size_t axis = 0; axis < target.size(); ++axis) {
      target[axis] = axes[axis].low.value() + source[axis] * (axes[axis].interior + 1);
      if (target[axis] < 0 || target[axis] >= result.shape[axis].value()) return;
    }
    copy_element(x, source, padded, target);
  });
  return padded;
}

Type Concatenate::infer(std::span<const Type> operands) const {
  require(!operands.empty(), name, "needs at least one array");
  Type result = operands[0];
  require_axis(name, axis, result);
  for (const Type& part : operands.subspan(1)) {
    require_same_dtype(name, operands[0], part);
    require(part.rank() == result.rank() &&
                may_equal(erased(part.shape, axis), erased(result.shape, axis)),
            name, "{} and {} may differ only along axis {}", operands[0], part, axis);
    result.shape[axis] += part.shape[axis];
  }
  return result;
}

Literal Concatenate::evaluate(const Type& result, std::span<const Literal> operands) const {
  const Literal whole(result);
  int64_t start = 0;
  for (const Literal& part : operands) {
    for_each_index(part.type().shape, [&](const Index& source) {
      Index target = source;
      target[axis] += start;
      copy_element(part, source, whole, target);
    });
    start += part.type().shape[axis].value();
  }
  return whole;
}

}  // namespace gx::ir
