#include "ir/axes.h"
#include "ir/build.h"
#include "ir/checks.h"
#include "ir/evaluate.h"
#include "ir/ops/reduction.h"
#include "ir/reference.h"
#include "ir/tangents.h"

namespace gx::ir {
namespace {

/// A stable merge sort. Unlike the standard library's, it stays in bounds when `before` is not a
/// strict weak order, as "less" is not among NaNs.
template <class Before>
void merge_sort(std::span<Literals> tuples, const Before& before) {
  if (tuples.size() < 2) return;
  const auto front = tuples.first(tuples.size() / 2);
  const auto back = tuples.subspan(front.size());
  merge_sort(front, before);
  merge_sort(back, before);
  std::vector<Literals> merged;
  for (size_t i = 0, j = 0; merged.size() < tuples.size();) {
    const bool from_back = i == front.size() || (j < back.size() && before(back[j], front[i]));
    merged.push_back(std::move(from_back ? back[j++] : front[i++]));
  }
  std::ranges::move(merged, tuples.begin());
}

/// Where along the axis each element of the sorted arrays comes from.
Value sorting_permutation(const Sort& sort, const Values& arrays) {
  const Type positions = arrays[0].type().with(index_type(arrays[0].shape()[sort.axis]));
  const Types parameters =
      joined(types_of(sort.comparator->parameters()), Types(2, Type{positions.dtype}));
  const Region ignoring_positions = build(parameters, [&](const Values& pairs) {
    return emit_inline(*sort.comparator, {pairs.begin(), pairs.end() - 2});
  });
  const Values operands = joined(arrays, Values{emit(Iota{positions, sort.axis})});
  return emit_all(Sort{sort.axis, ignoring_positions}, operands).back();
}

}  // namespace

Types Sort::infer(std::span<const Type> operands) const {
  require_same_shapes(name, operands);
  require_axis(name, axis, operands[0]);
  Types pairs;
  for (const Type& x : operands) pairs.insert(pairs.end(), 2, Type{x.dtype});
  require_signature(name, "comparator", comparator, pairs, Types{{bool_}});
  require_scalar_ops(name, "comparator", *comparator);
  return map_each(operands, [&](const Type& x) { return operands[0].with(x.dtype); });
}

Literals Sort::evaluate(const Types& results, std::span<const Literal> operands) const {
  const auto before = [&](const Literals& a, const Literals& b) {
    Literals interleaved;
    for (size_t i = 0; i < a.size(); ++i) append(interleaved, Literals{a[i], b[i]});
    return load(ir::evaluate(*comparator, interleaved)[0]).bits() != 0;
  };
  const Literals sorted = allocate(results);
  const int64_t length = results[0].shape[axis].value();
  for_each_index(erased(results[0].shape, axis), [&](const Index& line) {
    std::vector<Literals> tuples(length);
    for (int64_t i = 0; i < length; ++i) tuples[i] = tuple_at(operands, inserted(line, axis, i));
    merge_sort(tuples, before);
    for (int64_t i = 0; i < length; ++i) store_tuple(sorted, inserted(line, axis, i), tuples[i]);
  });
  return sorted;
}

Tangents Sort::jvp(const Values& results, std::span<const Dual> operands) const {
  const int rank = results[0].rank();
  const Value permutation = sorting_permutation(*this, map_each(operands, &Dual::value));
  const Value indices = insert_axis(permutation, rank, 1);
  const Axes lines = other_axes(rank, {axis});
  const Gather permute{{.collapsed_axes = {axis},
                        .indexed_axes = {axis},
                        .operand_batch_axes = lines,
                        .index_batch_axes = lines},
                       Extents(rank, 1)};
  return map_each(operands, [&](const Dual& x) {
    return x.tangent ? Tangent(emit(permute, *x.tangent, indices)) : std::nullopt;
  });
}

std::vector<Batched> Sort::batch(Extent batch_size, std::span<const Batched> operands) const {
  const Aligned arrays(operands, batch_size);
  const Sort batched{shifted(axis, arrays.axis), comparator};
  return batched_at(emit_all(batched, arrays.values), arrays.axis);
}

}  // namespace gx::ir
