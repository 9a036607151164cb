#include "ir/axes.h"
#include "ir/build.h"
#include "ir/checks.h"
#include "ir/ops/reduction.h"
#include "ir/reference.h"
#include "ir/tangents.h"

namespace gx::ir {
namespace {

/// The elements that tie for the extreme share it evenly.
Value extremum_jvp(const Axes& axes, Value result, Value x, Value dx) {
  const Value extreme = broadcast(result, x.shape(), other_axes(x.rank(), axes));
  const Value wins = compare(Comparison::eq, x, extreme);
  const Value ties = sum(convert(wins, counting_type(x.dtype())), axes);
  return sum(where(wins, dx), axes) * convert(full_like(ties, 1) / ties, x.dtype());
}

/// The array with the reduced axes merged into one last axis.
Dual as_lines(const Axes& axes, const Dual& x) {
  const Extents& shape = x.value.shape();
  const Axes kept = other_axes(x.value.rank(), axes);
  const Extents lines = joined(pick(shape, kept), Extents{product(pick(shape, axes))});
  const auto merge = [&](Value array) {
    return reshape(transpose(array, joined(kept, axes)), lines);
  };
  return {merge(x.value), x.tangent ? Tangent(merge(*x.tangent)) : std::nullopt};
}

/// An element's factor is the product of those before it and those after it. Nothing is divided,
/// so zeros are no special case.
Value product_jvp(const Dual& lines) {
  const int axis = lines.value.rank() - 1;
  const auto exclusive_product = [&](bool reverse) {
    const Padding shift = reverse ? Padding{-1, 1} : Padding{1, -1};
    const Cumulative running{axis, reverse, combiner(BinaryKind::multiply, lines.value.dtype())};
    return emit(running, pad_axis(lines.value, axis, shift, 1));
  };
  const Value before = exclusive_product(false);
  return sum(*lines.tangent * (before * exclusive_product(true)), {axis});
}

/// Differentiates any combiner, by applying it to the two halves of each line until one element
/// is left.
Tangents pairwise_jvp(const Graph& combiner, Duals lines) {
  const int axis = lines[0].value.rank() - 1;
  for (int64_t length = lines[0].value.shape()[axis].value(); length > 1; length -= length / 2) {
    const int64_t half = length / 2;
    const Duals front = slice_each(lines, axis, {0, half});
    const Duals pairs =
        map_region(combiner, joined(front, slice_each(lines, axis, {half, 2 * half})));
    lines = length % 2 == 0
                ? pairs
                : concatenate_each(pairs, slice_each(lines, axis, {length - 1, length}), axis);
  }
  return map_each(lines, [&](const Dual& x) {
    return x.tangent ? Tangent(reshape(*x.tangent, erased(x.value.shape(), axis))) : std::nullopt;
  });
}

}  // namespace

Types Reduce::infer(std::span<const Type> operands) const {
  require(operands.size() % 2 == 0, name, "takes arrays and as many identities, not {}",
          listed(operands));
  const auto arrays = operands.first(operands.size() / 2);
  require_same_shapes(name, arrays);
  for (size_t i = 0; i < arrays.size(); ++i) {
    const Type& identity = operands[arrays.size() + i];
    require(identity == Type{arrays[i].dtype}, name,
            "the identity for {} must be a {} scalar, not {}", arrays[i], arrays[i].dtype,
            identity);
  }
  require_axes(name, "axes", axes, arrays[0]);
  require(std::ranges::is_sorted(axes), name, "the axes {} of {} must increase", listed(axes),
          arrays[0]);
  require_combiner(name, combiner, arrays);
  const Extents kept = pick(arrays[0].shape, other_axes(arrays[0].rank(), axes));
  return map_each(arrays, [&](const Type& array) { return Type{array.dtype, kept}; });
}

Literals Reduce::evaluate(const Types& results, std::span<const Literal> operands) const {
  const auto arrays = operands.first(results.size());
  const auto identities = operands.last(results.size());
  const Type& x = arrays[0].type();
  const Literals reduced = allocate(results);
  for_each_index(results[0].shape, [&](const Index& kept) {
    Accumulator total(*combiner, {identities.begin(), identities.end()});
    Index index(x.rank());
    place(index, other_axes(x.rank(), axes), kept);
    for_each_index(pick(x.shape, axes), [&](const Index& position) {
      place(index, axes, position);
      total.combine(tuple_at(arrays, index));
    });
    store_tuple(reduced, kept, total.value());
  });
  return reduced;
}

// The identities are fixed by the combiner, so their tangents are zero.
Tangents Reduce::jvp(const Values& results, std::span<const Dual> operands) const {
  const auto arrays = operands.first(results.size());
  const Dual& x = arrays[0];
  const bool varies =
      std::ranges::any_of(arrays, [](const Dual& array) { return !!array.tangent; });
  if (!varies || x.value.type().size() == 0) return Tangents(results.size());

  const std::optional<BinaryKind> kind = combiner_kind(*combiner);
  if (kind == BinaryKind::add) return {sum(*x.tangent, axes)};
  if (kind == BinaryKind::multiply) return {product_jvp(as_lines(axes, x))};
  if (kind == BinaryKind::maximum || kind == BinaryKind::minimum) {
    return {extremum_jvp(axes, results[0], x.value, *x.tangent)};
  }
  return pairwise_jvp(*combiner,
                      map_each(arrays, [&](const Dual& array) { return as_lines(axes, array); }));
}

Tangents Reduce::transpose(const Tangents& cotangents, std::span<const Slot> operands) const {
  if (combiner_kind(*combiner) != BinaryKind::add) refuse_transpose(name);
  const Type& x = operands[0].type;
  const auto spread = [&] {
    return broadcast(*cotangents[0], x.shape, other_axes(x.rank(), axes));
  };
  return {if_linear(operands[0], spread), std::nullopt};
}

std::vector<Batched> Reduce::batch(Extent batch_size, std::span<const Batched> operands) const {
  const size_t count = operands.size() / 2;
  Aligned arrays(operands.first(count), batch_size);
  for (const auto& [identity, axis] : operands.last(count)) {
    // A combiner has one identity, so a batch of them is cropped to its first.
    arrays.values.push_back(axis ? reshape(pad_axis(identity, 0, {.high = 1 - batch_size}), {})
                                 : identity);
  }
  const Reduce batched{shifted(axes, arrays.axis), combiner};
  const int axis = position(other_axes(arrays.values[0].rank(), batched.axes), arrays.axis);
  return batched_at(emit_all(batched, arrays.values), axis);
}

}  // namespace gx::ir
