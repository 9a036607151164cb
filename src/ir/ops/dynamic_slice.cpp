#include "ir/axes.h"
#include "ir/build.h"
#include "ir/checks.h"
#include "ir/ops/index_map.h"
#include "ir/ops/indexing.h"
#include "ir/reference.h"
#include "ir/tangents.h"

namespace gx::ir {
namespace {

void require_slice(std::string_view op, const Type& x, const Extents& sizes,
                   std::span<const Type> starts) {
  require(std::ranges::equal(sizes, x.shape, may_be_at_most), op,
          "a slice of shape {} does not fit {}", listed(sizes), x);
  const auto is_index = [](const Type& type) { return type.rank() == 0 && is_integer(type.dtype); };
  require(std::ssize(starts) == x.rank() && std::ranges::all_of(starts, is_index), op,
          "{} needs one integer scalar per axis as its start, not {}", x, listed(starts));
}

/// The index into `x` of an element of the slice.
Index in_array(const Type& x, const Extents& sizes, std::span<const Literal> starts, Index index) {
  for (size_t axis = 0; axis < index.size(); ++axis) {
    const int64_t last_start = (x.shape[axis] - sizes[axis]).value();
    index[axis] += std::clamp<int64_t>(load(starts[axis]).index(), 0, last_start);
  }
  return index;
}

Values known_starts(std::string_view op, std::span<const Slot> starts) {
  return map_each(starts, [&](const Slot& start) { return known(op, start); });
}

bool any_batched(std::span<const Batched> starts) {
  return std::ranges::any_of(starts, [](const Batched& start) { return start.axis.has_value(); });
}

/// Starts that the whole batch shares, with a zero for the batch axis.
Values shared_starts(std::span<const Batched> starts, int batch_axis) {
  const DType dtype = starts.empty() ? int32 : starts[0].value.dtype();
  return inserted(map_each(starts, &Batched::value), batch_axis, scalar(dtype, 0));
}

/// A dynamic slice is a gather at one index vector, by this map.
IndexMap single_slice(size_t rank) {
  const Axes all = axis_range(0, static_cast<int>(rank));
  return {.window_axes = all, .indexed_axes = all};
}

/// One index vector for each member of the batch.
Value index_vectors(std::span<const Batched> starts, Extent batch_size) {
  const auto column = [&](const Batched& start) {
    return insert_axis(as_int64(batch_at(start, 0, batch_size)), 1, 1);
  };
  return concatenate(map_each(starts, column), 1);
}

}  // namespace

Type DynamicSlice::infer(std::span<const Type> operands) const {
  require(!operands.empty(), name, "needs an array");
  require_slice(name, operands[0], sizes, operands.subspan(1));
  return {operands[0].dtype, sizes};
}

Literal DynamicSlice::evaluate(const Type& result, std::span<const Literal> operands) const {
  return rearrange(result, operands[0], [&](const Index& index) {
    return in_array(operands[0].type(), sizes, operands.subspan(1), index);
  });
}

Tangents DynamicSlice::transpose(Value cotangent, std::span<const Slot> operands) const {
  const Values starts = known_starts(name, operands.subspan(1));
  Tangents cotangents(operands.size());
  cotangents[0] =
      emit_all(DynamicUpdateSlice{}, joined(Values{zeros(operands[0].type), cotangent}, starts))[0];
  return cotangents;
}

Batched DynamicSlice::batch(Extent batch_size, std::span<const Batched> operands) const {
  const Batched& x = operands[0];
  const auto starts = operands.subspan(1);
  if (any_batched(starts)) {
    const Gather gather{single_slice(sizes.size()), sizes};
    return gather.batch(batch_size, x, {index_vectors(starts, batch_size), 0});
  }
  const DynamicSlice slice{inserted(sizes, *x.axis, batch_size)};
  return {emit_all(slice, joined(Values{x.value}, shared_starts(starts, *x.axis)))[0], x.axis};
}

Type DynamicUpdateSlice::infer(std::span<const Type> operands) const {
  require(operands.size() >= 2, name, "needs an array and an update, not {}", listed(operands));
  require_same_dtype(name, operands[0], operands[1]);
  require_slice(name, operands[0], operands[1].shape, operands.subspan(2));
  return operands[0];
}

Literal DynamicUpdateSlice::evaluate(const Type& result, std::span<const Literal> operands) const {
  const Literal updated = clone(operands[0]);
  const Extents& sizes = operands[1].type().shape;
  for_each_index(sizes, [&](const Index& index) {
    copy_element(operands[1], index, updated, in_array(result, sizes, operands.subspan(2), index));
  });
  return updated;
}

Tangents DynamicUpdateSlice::transpose(Value cotangent, std::span<const Slot> operands) const {
  const Type& update = operands[1].type;
  const Values starts = known_starts(name, operands.subspan(2));
  Tangents cotangents(operands.size());
  // The read comes first, so that the write can then be done in place.
  cotangents[1] = if_linear(operands[1], [&] {
    return emit_all(DynamicSlice{update.shape}, joined(Values{cotangent}, starts))[0];
  });
  cotangents[0] = if_linear(operands[0], [&] {
    return emit_all(*this, joined(Values{cotangent, zeros(update)}, starts))[0];
  });
  return cotangents;
}

Batched DynamicUpdateSlice::batch(Extent batch_size, std::span<const Batched> operands) const {
  const auto starts = operands.subspan(2);
  if (!any_batched(starts)) {
    const int axis = operands[0].axis.value_or(operands[1].axis.value_or(0));
    const Values arrays{batch_at(operands[0], axis, batch_size),
                        batch_at(operands[1], axis, batch_size)};
    return {emit_all(*this, joined(arrays, shared_starts(starts, axis)))[0], axis};
  }
  const Value x = batch_at(operands[0], 0, batch_size);
  const Value update = batch_at(operands[1], 0, batch_size);
  const IndexMap map = with_batch_axis(single_slice(starts.size()), true, true);
  // A scatter would drop the slices that do not fit.
  const Value indices =
      clamp_indices(map, x.shape(), update.shape(), index_vectors(starts, batch_size));
  return {emit(Scatter{map, overwrite(x.dtype())}, x, indices, update), 0};
}

}  // namespace gx::ir
