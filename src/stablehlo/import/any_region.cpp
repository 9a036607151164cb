#include "stablehlo/import/any_region.h"

#include "ir/axes.h"
#include "ir/build.h"
#include "ir/checks.h"
#include "ir/ops/index_map.h"
#include "stablehlo/import/shared.h"
#include "transform/batch.h"

namespace gx::stablehlo {
namespace {

using namespace ir;

bool has_only_scalar_ops(const Graph& region) {
  return std::ranges::all_of(region.nodes(), is_scalar_op);
}

Types elements_of(const Values& arrays) {
  return map_each(arrays, [](Value x) { return Type{x.dtype()}; });
}

Value flattened(Value x) { return reshape(x, {x.type().size()}); }

Values reshape_each(const Values& arrays, const Extents& shape) {
  return map_each(arrays, [&](Value x) { return reshape(x, shape); });
}

/// A region of the same signature that the graph's ops take, so that they can check their operands.
ir::Region stand_in(const ir::Region& region) {
  return build(types_of(region->parameters()),
               [&](const Values& /*x*/) { return map_each(types_of(region->results()), zeros); });
}

/// Combines neighbours along the last axis until at most one element is left.
Values fold_pairs(Values arrays, const ir::Region& combiner) {
  const int last = arrays[0].rank() - 1;
  for (int64_t length = 0; (length = arrays[0].shape()[last].value()) > 1;) {
    const auto part = [&](Range range) {
      return map_each(arrays, [&](Value x) { return slice_axis(x, last, range); });
    };
    const int64_t paired = length - length % 2;
    const Values unpaired = part({paired, length});
    arrays = apply_elementwise(combiner, joined(part({0, paired, 2}), part({1, paired, 2})));
    for (int i = 0; Value& x : arrays) x = concatenate({x, unpaired[i++]}, last);
  }
  return arrays;
}

/// The steps of a bitonic sorting network, in each of which position i meets position i ^ mask.
/// Every exchange moves the lesser element to the front, so positions past the end can be left out.
Value network_masks(int64_t length) {
  std::vector<int64_t> masks;
  for (int64_t run = 1; run < length; run *= 2) {
    masks.push_back(2 * run - 1);
    for (int64_t distance = run / 2; distance > 0; distance /= 2) masks.push_back(distance);
  }
  const Literal literal({int64, {std::ssize(masks)}});
  std::ranges::copy(masks, literal.elements<int64_t>().begin());
  return constant(literal);
}

/// One step of the network. The last array holds the original positions, which break ties.
Values exchange(const Sort& sort, const Values& arrays, Value mask) {
  const Extents& shape = arrays[0].shape();
  const Value own = emit(Iota{{int64, {shape[sort.axis]}}});
  const Value paired = binary(BinaryKind::xor_, own, spread(mask, own.shape()));
  const Value exists = compare(Comparison::lt, paired, full_like(own, shape[sort.axis].value()));
  const Value partner = select(exists, paired, own);
  const Values others = map_each(arrays, [&](Value x) { return take(x, sort.axis, partner); });

  // Both partners ask the same questions, so they agree whatever the comparator answers.
  const Value is_front = broadcast(compare(Comparison::lt, own, partner), shape, {sort.axis});
  const auto at = [&](size_t i, bool front) {
    return front ? select(is_front, arrays[i], others[i]) : select(is_front, others[i], arrays[i]);
  };
  const size_t positions = arrays.size() - 1;
  const auto precedes = [&](bool front) {
    Values pairs;
    for (size_t i = 0; i < positions; ++i) append(pairs, Values{at(i, front), at(i, !front)});
    return apply_elementwise(sort.comparator, pairs)[0];
  };
  const Value was_later = compare(Comparison::gt, at(positions, true), at(positions, false));
  const Value swaps = select(was_later, unary(UnaryKind::not_, precedes(true)), precedes(false));
  Values exchanged;
  for (size_t i = 0; i < arrays.size(); ++i)
    exchanged.push_back(select(swaps, others[i], arrays[i]));
  return exchanged;
}

/// For each update, its row-major position in an array of this shape; -1 if its slice does not fit.
Value scatter_targets(const IndexMap& map, const Extents& shape, Value indices, Value updates) {
  const Extents sizes = slice_sizes_of(map, std::ssize(shape), updates.shape());
  const Value clamped = clamp_indices(map, shape, sizes, indices);
  const Value fits = reduce(BinaryKind::and_, compare(Comparison::eq, clamped, as_int64(indices)),
                            {indices.rank() - 1});
  const Value positions = reshape(emit(Iota{{int64, {product(shape)}}}), shape);
  const Value targets = emit(Gather{map, sizes}, positions, indices);
  return select(broadcast(fits, updates.shape(), other_axes(updates.rank(), map.window_axes)),
                targets, full_like(targets, -1));
}

/// `x` holds the flat arrays, then a target, then an update for each array.
Values apply_update(const ir::Region& combiner, const Values& x) {
  const auto count = std::ssize(x) / 2;
  const Value target = x[count];
  Values arrays(x.begin(), x.begin() + count);
  const Values old = reshape_each(
      map_each(arrays, [&](Value array) { return emit(DynamicSlice{{1}}, array, target); }), {});
  const Values combined = emit_inline(*combiner, joined(old, std::span(x).last(count)));
  const Value fits = compare(Comparison::ge, target, scalar(int64, 0));
  for (int i = 0; i < count; ++i) {
    const Value element = reshape(select(fits, combined[i], old[i]), {1});
    arrays[i] = emit(DynamicUpdateSlice{}, arrays[i], element, target);
  }
  return arrays;
}

}  // namespace

Values apply_elementwise(const ir::Region& region, const Values& arrays) {
  require_same_shapes("map", types_of(arrays));
  require_takes("map", "region", region, elements_of(arrays));
  const transform::Batch& batch =
      transform::batch(region, transform::BatchAxes(arrays.size(), 0), arrays[0].type().size(),
                       transform::Mask(region->results().size(), true));
  return reshape_each(emit_inline(*batch.graph, map_each(arrays, flattened)), arrays[0].shape());
}

Values reduce_from(const Values& arrays, const Values& initial, Axes axes,
                   const ir::Region& combiner) {
  std::ranges::sort(axes);
  const bool is_plain = has_only_scalar_ops(*combiner);
  const Reduce op{axes, is_plain ? combiner : stand_in(combiner)};
  const Extents shape = op.infer(types_of(joined(arrays, initial)))[0].shape;
  if (const std::optional<BinaryKind> kind = combiner_kind(*combiner); is_monoid(kind)) {
    const Value total = reduce(*kind, arrays[0], axes);
    const auto* known = initial[0].node->op.as<Constant>();
    if (known != nullptr && known->literal == identity_of(*kind, total.dtype())) return {total};
    return {binary(*kind, spread(initial[0], shape), total)};
  }
  // The specification lets the initial values enter any number of times, but at least once.
  const Extent length = product(pick(arrays[0].shape(), axes));
  if (is_plain && length != 1) return emit_all(op, joined(arrays, initial));
  Values starts = map_each(initial, [&](Value x) { return spread(x, shape); });
  if (length == 0) return starts;
  const Axes order = joined(other_axes(arrays[0].rank(), axes), axes);
  const Values rows = map_each(arrays, [&](Value x) {
    return reshape(transpose(x, order), joined(shape, Extents{length}));
  });
  return apply_elementwise(combiner,
                           joined(starts, reshape_each(fold_pairs(rows, combiner), shape)));
}

Values emit_sort(const Sort& sort, const Values& arrays) {
  if (has_only_scalar_ops(*sort.comparator)) return emit_all(sort, arrays);
  Sort{sort.axis, stand_in(sort.comparator)}.infer(types_of(arrays));
  if (arrays[0].type().size() == 0) return arrays;
  const Value masks = network_masks(arrays[0].shape()[sort.axis].value());
  const Values state = joined(arrays, Values{emit(Iota{arrays[0].type().with(int64), sort.axis})});
  const ir::Region step = build(joined(types_of(state), Types{{int64}}), [&](const Values& x) {
    return exchange(sort, {x.begin(), x.end() - 1}, x.back());
  });
  Values sorted = emit_all(Scan{step, masks.shape()[0], 0, static_cast<int>(state.size())},
                           joined(state, Values{masks}));
  sorted.pop_back();
  return sorted;
}

Values emit_scatter(const Scatter& scatter, const Values& arrays, Value indices,
                    const Values& updates) {
  const Values operands = joined(arrays, Values{indices}, updates);
  if (has_only_scalar_ops(*scatter.combiner)) return emit_all(scatter, operands);
  Scatter{scatter.map, stand_in(scatter.combiner)}.infer(types_of(operands));
  const Extents& shape = arrays[0].shape();
  const Extent count = updates[0].type().size();
  if (count == 0 || product(shape) == 0) return arrays;
  const Values targets = {scatter_targets(scatter.map, shape, indices, updates[0])};
  const Values flat = map_each(arrays, flattened);
  const Values steps = map_each(joined(targets, updates), flattened);
  const ir::Region step = build(joined(types_of(flat), elements_of(steps)),
                                [&](const Values& x) { return apply_update(scatter.combiner, x); });
  return reshape_each(
      emit_all(Scan{step, count, 0, static_cast<int>(flat.size())}, joined(flat, steps)), shape);
}

}  // namespace gx::stablehlo
