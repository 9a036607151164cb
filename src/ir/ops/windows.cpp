#include "ir/axes.h"
#include "ir/build.h"
#include "ir/checks.h"
#include "ir/ops/movement.h"
#include "ir/reference.h"
#include "ir/tangents.h"

namespace gx::ir {
namespace {

/// Adds up overlapping windows, each cut into `pieces` of one stride. The same piece of all the
/// windows tiles the axis without overlap, so it is only a reshape and a shift.
Value add_shifted_pieces(const Windows& op, Value windows, const Type& x, int64_t stride,
                         int64_t pieces) {
  const Padding dilate{.interior = op.dilation - 1};
  const Value dense = pad_axis(windows, op.axis + 1, dilate.up_to(pieces * stride, op.size));
  Extents tiled = x.shape;
  tiled[op.axis] = windows.shape()[op.axis] * stride;
  Tangent total;
  for (int64_t start = 0; start < pieces * stride; start += stride) {
    const Value piece = reshape(slice_axis(dense, op.axis + 1, {start, start + stride}), tiled);
    const Padding shift = Padding{.low = start}.up_to(x.shape[op.axis], tiled[op.axis]);
    total = add(total, pad_axis(piece, op.axis, shift));
  }
  return *total;
}

/// Adds up overlapping windows in a few ops, however much they overlap.
Value add_scattered(const Windows& op, Value windows, const Type& x) {
  const Type grid{int64, {windows.shape()[op.axis], op.size, 1}};
  const auto multiples = [&](int axis, int64_t step) {
    return emit(Iota{grid, axis}) * broadcast(extent_value(step), grid.shape, {});
  };
  const Value starts = multiples(0, op.stride);
  const Value indices = starts + multiples(1, op.dilation);
  const IndexMap map{.window_axes = other_axes(windows.rank(), {op.axis, op.axis + 1}),
                     .collapsed_axes = {op.axis},
                     .indexed_axes = {op.axis}};
  const DType wide = is_small_float(x.dtype) ? float32 : x.dtype;
  const Scatter scatter{map, combiner(BinaryKind::add, wide)};
  return convert(emit(scatter, zeros(x.with(wide)), indices, convert(windows, wide)), x.dtype);
}

}  // namespace

Type Windows::infer(const Type& x) const {
  require_axis(name, axis, x);
  require(may_be_at_most(1, size) && stride > 0 && dilation > 0, name,
          "the size {}, stride {} and dilation {} of a window over {} must be positive", size,
          stride, dilation, x);
  Type result{x.dtype, inserted(x.shape, axis + 1, size)};
  result.shape[axis] = count(x.shape[axis]);
  return result;
}

Literal Windows::evaluate(const Type& result, const Literal& x) const {
  return rearrange(result, x, [&](Index index) {
    index[axis] = index[axis] * stride + index[axis + 1] * dilation;
    return erased(std::move(index), axis + 1);
  });
}

Value Windows::transpose(Value cotangent, const Slot& x) const {
  constexpr int64_t most_pieces = 8;
  // A stride past the end of the axis leaves one window, as a stride up to the end does.
  const int64_t step = std::min(stride, x.type.shape[axis].value_or(stride));
  const Extent pieces = ceil_div(reach(), step);
  if (!pieces.is_static() || pieces.value() > most_pieces) {
    return add_scattered(*this, cotangent, x.type);
  }
  return add_shifted_pieces(*this, cotangent, x.type, step, pieces.value());
}

Batched Windows::batch(Extent /*batch_size*/, const Batched& x) const {
  Windows batched = *this;
  batched.axis = shifted(axis, *x.axis);
  return {emit(batched, x.value), shifted(*x.axis, batched.axis + 1)};
}

}  // namespace gx::ir
