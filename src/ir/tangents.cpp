#include "ir/tangents.h"

#include <map>

namespace gx::ir {

Tangent add(const Tangent& a, const Tangent& b) {
  if (a && b) return *a + *b;
  return a ? a : b;
}

Tangent subtract(const Tangent& a, const Tangent& b) {
  if (!b) return a;
  return a ? *a - *b : -*b;
}

Value nonzero(Value x) {
  return select(compare(Comparison::eq, x, full_like(x, 0)), full_like(x, 1), x);
}

Value known(std::string_view op, const Slot& operand) {
  if (!operand.known) refuse_transpose(op);
  return *operand.known;
}

void refuse_transpose(std::string_view op) {
  fail(op, "cannot be transposed: it is not linear in the tangents that reach it");
}

Duals emit_duals(const Op& op, const Duals& operands) {
  const Values values = map_each(operands, &Dual::value);
  const Values results = emit_all(op, values);
  const bool varies = std::ranges::any_of(operands, [](const Dual& x) { return !!x.tangent; });
  const Tangents tangents = varies ? op.jvp(values, results, map_each(operands, &Dual::tangent))
                                   : Tangents(results.size());
  return map_each(results, [&](Value result) { return Dual{result, tangents[result.index]}; });
}

Duals map_region(const Graph& region, const Duals& arrays) {
  return interpret(region, arrays, [&](const Node& node, const Duals& operands) {
    if (!node.op.is<Constant>()) return emit_duals(node.op, operands);
    return Duals{{broadcast(emit(node.op), arrays[0].value.shape(), {})}};
  });
}

Duals slice_each(const Duals& arrays, int axis, Range range) {
  Slice slice{map_each(arrays[0].value.shape(), Range::all)};
  slice.ranges[axis] = range;
  return map_each(arrays, [&](const Dual& x) { return emit_duals(slice, {x})[0]; });
}

Duals concatenate_each(const Duals& front, const Duals& back, int axis) {
  Duals whole;
  for (size_t i = 0; i < front.size(); ++i) {
    append(whole, emit_duals(Concatenate{axis}, {front[i], back[i]}));
  }
  return whole;
}

Aligned::Aligned(std::span<const Batched> operands, Extent batch_size) {
  std::map<int, int> votes;
  for (const Batched& x : operands) {
    if (x.axis && ++votes[*x.axis] > votes[axis]) axis = *x.axis;
  }
  values = map_each(operands, [&](const Batched& x) { return batch_at(x, axis, batch_size); });
}

std::vector<Batched> batched_at(const Values& values, int axis) {
  return map_each(values, [&](Value value) { return Batched{value, axis}; });
}

Tangent bilinear_jvp(const Op& op, const Dual& a, const Dual& b) {
  const Tangent through_a = a.tangent ? Tangent(emit(op, *a.tangent, b.value)) : std::nullopt;
  return add(through_a, b.tangent ? Tangent(emit(op, a.value, *b.tangent)) : std::nullopt);
}

}  // namespace gx::ir
