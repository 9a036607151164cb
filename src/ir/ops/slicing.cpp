#include "ir/axes.h"
#include "ir/build.h"
#include "ir/checks.h"
#include "ir/ops/movement.h"
#include "ir/reference.h"
#include "ir/tangents.h"

namespace gx::ir {
namespace {

/// Which elements of the padded array are filling.
Value filling(const Pad& pad, const Extents& shape) {
  return emit(pad, zeros({bool_, shape}), scalar(bool_, 1));
}

/// The elements of a padded array that came from one of this shape; zero for the cropped ones.
Value unpad(const Pad& pad, Value padded, const Extents& shape) {
  Pad uncrop;
  Slice slice;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const auto& [low, high, interior] = pad.axes[axis];
    const Padding front{.low = max(low, 0), .interior = interior};
    uncrop.axes.push_back({max(-low, 0), max(-high, 0)});
    slice.ranges.push_back({front.low, front.apply(shape[axis]), interior + 1});
  }
  const bool cropped = uncrop.axes != std::vector<Padding>(shape.size());
  return emit(slice, cropped ? emit(uncrop, padded, scalar(padded.dtype(), 0)) : padded);
}

}  // namespace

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

// Elements that the slice skips do not reach the result, so their cotangent is zero.
Value Slice::transpose(Value cotangent, const Slot& x) const {
  Pad pad;
  for (int axis = 0; axis < x.type.rank(); ++axis) {
    const Padding front{.low = ranges[axis].start, .interior = ranges[axis].stride - 1};
    pad.axes.push_back(front.up_to(x.type.shape[axis], cotangent.shape()[axis]));
  }
  return emit(std::move(pad), cotangent, scalar(x.type.dtype, 0));
}

Batched Slice::batch(Extent batch_size, const Batched& x) const {
  return {emit(Slice{inserted(ranges, *x.axis, Range::all(batch_size))}, x.value), x.axis};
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

Tangents Pad::transpose(Value cotangent, const Slot& x, const Slot& fill) const {
  const auto of_fill = [&] {
    return sum(where(filling(*this, x.type.shape), cotangent), axis_range(0, x.type.rank()));
  };
  return {if_linear(x, [&] { return unpad(*this, cotangent, x.type.shape); }),
          if_linear(fill, of_fill)};
}

Batched Pad::batch(Extent batch_size, const Batched& x, const Batched& fill) const {
  const int axis = x.axis.value_or(0);
  const Value array = batch_at(x, axis, batch_size);
  const Pad pad{inserted(axes, axis, {})};
  if (!fill.axis) return {emit(pad, array, fill.value), axis};
  const Value padded = emit(pad, array, scalar(array.dtype(), 0));
  const Value fills = broadcast(fill.value, padded.shape(), {axis});
  return {select(filling(pad, array.shape()), fills, padded), axis};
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

Tangents Concatenate::transpose(Value cotangent, std::span<const Slot> operands) const {
  Extent end = 0;
  return map_each(operands, [&](const Slot& part) {
    const Extent start = std::exchange(end, end + part.type.shape[axis]);
    return if_linear(part, [&] { return slice_axis(cotangent, axis, {start, end}); });
  });
}

Batched Concatenate::batch(Extent batch_size, std::span<const Batched> operands) const {
  const Aligned parts(operands, batch_size);
  return {concatenate(parts.values, shifted(axis, parts.axis)), parts.axis};
}

}  // namespace gx::ir
