#include "ir/axes.h"
#include "ir/build.h"
#include "ir/checks.h"
#include "ir/evaluate.h"
#include "ir/ops/index_map.h"
#include "ir/reference.h"

namespace gx::ir {

Types Scatter::infer(std::span<const Type> operands) const {
  require(operands.size() % 2 == 1, name, "takes arrays, indices and as many updates, not {}",
          listed(operands));
  const size_t count = operands.size() / 2;
  const auto arrays = operands.first(count);
  const auto updates = operands.last(count);
  require_same_shapes(name, arrays);
  require_same_shapes(name, updates);
  for (size_t i = 0; i < count; ++i) require_same_dtype(name, arrays[i], updates[i]);
  require_combiner(name, combiner, arrays);

  const Type& x = arrays[0];
  const Type& indices = operands[count];
  require_axes(name, "window axes", map.window_axes, updates[0]);
  require(map.window_axes.size() == map.operand_window_axes(x.rank()).size(), name,
          "the window axes {} of {} do not cover the remaining axes of {}", listed(map.window_axes),
          updates[0], x);
  const Extents shape =
      slices_shape(name, map, x, indices, slice_sizes_of(map, x.rank(), updates[0].shape));
  require(may_equal(shape, updates[0].shape), name,
          "updates of {} at indices {} must have shape {}, not {}", x, indices, listed(shape),
          updates[0]);
  return {arrays.begin(), arrays.end()};
}

Literals Scatter::evaluate(const Types& results, std::span<const Literal> operands) const {
  const size_t count = results.size();
  const Literals arrays = map_each(operands.first(count), clone);
  const Type& x = results[0];
  const Type& slices = operands.back().type();
  const Axes position_axes = other_axes(slices.rank(), map.window_axes);
  const Axes windowed = map.operand_window_axes(x.rank());
  const Extents sizes = slice_sizes_of(map, x.rank(), slices.shape);

  for_each_index(pick(slices.shape, position_axes), [&](const Index& position) {
    const Index start = slice_start(map, x.rank(), operands[count], position);
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (start[axis] < 0 || start[axis] > (x.shape[axis] - sizes[axis]).value()) return;
    }
    Index source(slices.rank());
    place(source, position_axes, position);
    for_each_index(pick(slices.shape, map.window_axes), [&](const Index& offset) {
      place(source, map.window_axes, offset);
      Index target = start;
      for (size_t i = 0; i < offset.size(); ++i) target[windowed[i]] += offset[i];
      const Literals pair =
          joined(tuple_at(arrays, target), tuple_at(operands.last(count), source));
      store_tuple(arrays, target, ir::evaluate(*combiner, pair));
    });
  });
  return arrays;
}

}  // namespace gx::ir
