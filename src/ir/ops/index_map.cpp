#include <limits>

#include "ir/axes.h"
#include "ir/build.h"
#include "ir/checks.h"
#include "ir/ops/index_map.h"

namespace gx::ir {
namespace {

void require_index_map(std::string_view op, const IndexMap& map, const Type& x,
                       const Type& indices) {
  require(is_integer(indices.dtype) && indices.rank() > 0 &&
              may_equal(indices.shape.back(), std::ssize(map.indexed_axes)),
          op, "indices for axes {} of {} must be integers with a last axis of {}, not {}",
          listed(map.indexed_axes), x, map.indexed_axes.size(), indices);
  require_axes(op, "collapsed and batch axes", joined(map.collapsed_axes, map.operand_batch_axes),
               x);
  require_axes(op, "indexed and batch axes", joined(map.indexed_axes, map.operand_batch_axes), x);
  require_axes(op, "batch axes", map.index_batch_axes, indices.rank() - 1, indices);
  require(
      may_equal(pick(x.shape, map.operand_batch_axes), pick(indices.shape, map.index_batch_axes)),
      op, "batch axes {} of {} do not match axes {} of the indices {}",
      listed(map.operand_batch_axes), x, listed(map.index_batch_axes), indices);

  const Axes& window = map.window_axes;
  const auto count = std::ssize(map.operand_window_axes(x.rank()));
  const bool increase = std::ranges::adjacent_find(window, std::greater_equal()) == window.end();
  require(std::ssize(window) == count && increase &&
              (count == 0 || (window.front() >= 0 && window.back() < indices.rank() - 1 + count)),
          op, "slices of {} at indices {} need {} increasing window axes, not {}", x, indices,
          count, listed(window));
}

}  // namespace

Axes IndexMap::operand_window_axes(int rank) const {
  return other_axes(rank, joined(collapsed_axes, operand_batch_axes));
}

Extents slices_shape(std::string_view op, const IndexMap& map, const Type& x, const Type& indices,
                     const Extents& sizes) {
  require_index_map(op, map, x, indices);
  Extents shape = erased(indices.shape, indices.rank() - 1);
  const Axes windowed = map.operand_window_axes(x.rank());
  for (size_t i = 0; i < windowed.size(); ++i) {
    require(may_be_at_most(sizes[windowed[i]], x.shape[windowed[i]]), op,
            "a slice of shape {} does not fit {}", listed(sizes), x);
    shape = inserted(std::move(shape), map.window_axes[i], sizes[windowed[i]]);
  }
  return shape;
}

Extents slice_sizes_of(const IndexMap& map, int rank, const Extents& slices) {
  Extents sizes(rank, 1);
  const Axes windowed = map.operand_window_axes(rank);
  for (size_t i = 0; i < windowed.size(); ++i) sizes[windowed[i]] = slices[map.window_axes[i]];
  return sizes;
}

Index slice_start(const IndexMap& map, int rank, const Literal& indices, const Index& position) {
  Index start(rank);
  place(start, map.operand_batch_axes, pick(position, map.index_batch_axes));
  for (int entry = 0; entry < std::ssize(map.indexed_axes); ++entry) {
    start[map.indexed_axes[entry]] = load(indices, joined(position, Index{entry})).index();
  }
  return start;
}

IndexMap with_batch_axis(IndexMap map, bool in_operand, bool in_indices) {
  map.window_axes = shifted(map.window_axes, 0);
  if (in_indices) map.index_batch_axes = shifted(map.index_batch_axes, 0);
  if (!in_operand) return map;
  for (Axes* axes : {&map.collapsed_axes, &map.indexed_axes, &map.operand_batch_axes}) {
    *axes = shifted(*axes, 0);
  }
  if (in_indices) {
    map.operand_batch_axes = inserted(map.operand_batch_axes, 0, 0);
    map.index_batch_axes = inserted(map.index_batch_axes, 0, 0);
  } else {
    map.window_axes = inserted(map.window_axes, 0, 0);
  }
  return map;
}

Value as_int64(Value indices) {
  if (indices.dtype() != uint64) return convert(indices, int64);
  const Value largest = constant(Literal::integer(uint64, std::numeric_limits<int64_t>::max()));
  return convert(binary(BinaryKind::minimum, indices, broadcast(largest, indices.shape(), {})),
                 int64);
}

Value clamp_indices(const IndexMap& map, const Extents& shape, const Extents& sizes,
                    Value indices) {
  const Value wide = as_int64(indices);
  if (map.indexed_axes.empty()) return wide;
  const Values last_starts = map_each(map.indexed_axes, [&](int axis) {
    return broadcast(extent_value(shape[axis] - sizes[axis]), {1}, {});
  });
  const Value limits = broadcast(concatenate(last_starts, 0), wide.shape(), {wide.rank() - 1});
  return binary(BinaryKind::minimum, binary(BinaryKind::maximum, wide, full_like(wide, 0)), limits);
}

}  // namespace gx::ir
