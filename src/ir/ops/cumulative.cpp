#include "ir/axes.h"
#include "ir/build.h"
#include "ir/checks.h"
#include "ir/ops/reduction.h"
#include "ir/reference.h"
#include "ir/tangents.h"

namespace gx::ir {
namespace {

/// even[0], odd[0], even[1], ... along an axis, `length` elements in all.
Dual interleave(const Dual& even, const Dual& odd, int axis, int64_t length) {
  const auto spread = [&](const Dual& x, int first) {
    Pad pad{std::vector<Padding>(x.value.rank())};
    pad.axes[axis] = Padding{.low = first, .interior = 1}.up_to(length, x.value.shape()[axis]);
    return emit_duals(pad, {x, {scalar(x.value.dtype(), 0)}})[0];
  };
  return emit_duals(Binary{BinaryKind::add}, {spread(even, 0), spread(odd, 1)})[0];
}

/// The running combination from plain ops, in linear work and logarithmic depth: that of the
/// adjacent pairs gives the odd elements, and each even one is one step from an odd one.
Duals run_pairwise(const Graph& combiner, const Duals& arrays, int axis) {
  const int64_t length = arrays[0].value.shape()[axis].value();
  if (length < 2) return arrays;
  const auto combine = [&](const Duals& running, Range next) {
    return map_region(combiner, joined(running, slice_each(arrays, axis, next)));
  };
  const Duals pairs = combine(slice_each(arrays, axis, {0, length - 1, 2}), {1, length, 2});
  const Duals odd = run_pairwise(combiner, pairs, axis);
  const Duals later_even = combine(slice_each(odd, axis, {0, (length - 1) / 2}), {2, length, 2});
  const Duals even = concatenate_each(slice_each(arrays, axis, {0, 1}), later_even, axis);
  Duals running;
  for (size_t i = 0; i < arrays.size(); ++i) {
    running.push_back(interleave(even[i], odd[i], axis, length));
  }
  return running;
}

}  // namespace

Types Cumulative::infer(std::span<const Type> operands) const {
  require_same_shapes(name, operands);
  require_axis(name, axis, operands[0]);
  require_combiner(name, combiner, operands);
  return map_each(operands, [&](const Type& x) { return operands[0].with(x.dtype); });
}

Literals Cumulative::evaluate(const Types& results, std::span<const Literal> operands) const {
  const Literals totals = allocate(results);
  const int64_t length = results[0].shape[axis].value();
  for_each_index(erased(results[0].shape, axis), [&](const Index& line) {
    std::optional<Accumulator> total;
    for (int64_t step = 0; step < length; ++step) {
      const Index index = inserted(line, axis, reverse ? length - 1 - step : step);
      if (total) {
        total->combine(tuple_at(operands, index));
      } else {
        total.emplace(*combiner, tuple_at(operands, index));
      }
      store_tuple(totals, index, total->value());
    }
  });
  return totals;
}

Tangents Cumulative::jvp(const Values& /*results*/, std::span<const Dual> operands) const {
  if (combiner_kind(*combiner) == BinaryKind::add) return {emit(*this, *operands[0].tangent)};
  const auto oriented = [&](const Dual& x) {
    return reverse ? emit_duals(Reverse{{axis}}, {x})[0] : x;
  };
  const Duals running = run_pairwise(*combiner, map_each(operands, oriented), axis);
  return map_each(map_each(running, oriented), &Dual::tangent);
}

Tangents Cumulative::transpose(const Tangents& cotangents,
                               std::span<const Slot> /*operands*/) const {
  if (combiner_kind(*combiner) != BinaryKind::add) refuse_transpose(name);
  return {emit(Cumulative{axis, !reverse, combiner}, *cotangents[0])};
}

std::vector<Batched> Cumulative::batch(Extent batch_size, std::span<const Batched> operands) const {
  const Aligned arrays(operands, batch_size);
  const Cumulative batched{shifted(axis, arrays.axis), reverse, combiner};
  return batched_at(emit_all(batched, arrays.values), arrays.axis);
}

}  // namespace gx::ir
