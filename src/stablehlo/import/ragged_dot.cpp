// chlo.ragged_dot, as a loop of one whole product per group.

#include "ir/axes.h"
#include "ir/build.h"
#include "ir/checks.h"
#include "stablehlo/import/contraction.h"
#include "stablehlo/import/shared.h"

namespace gx::stablehlo {
namespace {

using namespace ir;

/// The positions of one group along the ragged axis. They may differ along the axes before it.
struct Group {
  Value begin;
  Value end;

  /// `x` within the group, and `other` outside. `axes` ends with the ragged axis of both.
  Value choose(const Axes& axes, Value x, Value other) const {
    const Value position = emit(Iota{x.type().with(int64), axes.back()});
    const auto is = [&](Comparison direction, Value bound) {
      const Axes outer(axes.begin(), bound.rank() == 0 ? axes.begin() : axes.end() - 1);
      return compare(direction, position, broadcast(bound, x.shape(), outer));
    };
    return select(binary(BinaryKind::and_, is(Comparison::ge, begin), is(Comparison::lt, end)), x,
                  other);
  }

  Value mask(const Axes& axes, Value x) const { return choose(axes, x, zeros(x.type())); }
};

/// The groups, stacked along a new first axis.
Group groups_of(Value sizes) {
  sizes = move_axis(convert(sizes, int64), sizes.rank() - 1, 0);
  const Value ends = emit(Cumulative{.combiner = combiner(BinaryKind::add, int64)}, sizes);
  return {ends - sizes, ends};
}

Axes first(const Axes& axes, int count) { return {axes.begin(), axes.begin() + count}; }

/// Each group of the left side's rows meets a right side of its own.
Value ragged_rows(const SourceOp& op, Dot dot, int ragged, const Group& groups) {
  const Axes grouped = op.axes("rhs_group_dimensions");
  require(grouped.size() == 1, op.name, "the right side needs one axis of groups");
  require_axes(op.name, "axes", joined(grouped, dot.rhs_batch, dot.rhs_contracting),
               op.operands[1].type());
  for (Axes* axes : {&dot.rhs_batch, &dot.rhs_contracting}) {
    for (int& axis : *axes) axis -= axis > grouped[0] ? 1 : 0;
  }
  const Value lhs = op.operands[0];
  const Axes kept =
      joined(dot.lhs_batch, other_axes(lhs.rank(), joined(dot.lhs_batch, dot.lhs_contracting)));
  const Values fixed = {lhs, zeros(op.result_type())};
  const Values stacks = {groups.begin, groups.end, move_axis(op.operands[1], grouped[0], 0)};
  const ir::Region step =
      build(joined(types_of(fixed), map_each(stacks, step_type)), [&](const Values& x) {
        const Value whole = multiply(dot, x[0], x[4], op.result_dtype());
        return Values{
            Group{x[2], x[3]}.choose(axis_range(0, position(kept, ragged) + 1), whole, x[1])};
      });
  return emit_all(Scan{step, groups.end.shape()[0], 1, 1}, joined(fixed, stacks))[0];
}

/// Each group of the terms has a sum of its own.
Value ragged_terms(const SourceOp& op, const Dot& dot, int ragged, const Group& groups) {
  const int count = position(dot.lhs_contracting, ragged) + 1;
  const Values fixed = {op.operands[0], op.operands[1]};
  const Values stacks = {groups.begin, groups.end};
  const ir::Region step =
      build(joined(types_of(fixed), map_each(stacks, step_type)), [&](const Values& x) {
        const Group group{x[2], x[3]};
        const Value lhs =
            group.mask(joined(dot.lhs_batch, first(dot.lhs_contracting, count)), x[0]);
        const Value rhs =
            group.mask(joined(dot.rhs_batch, first(dot.rhs_contracting, count)), x[1]);
        return Values{multiply(dot, lhs, rhs, op.result_dtype())};
      });
  return emit_all(Scan{step, groups.end.shape()[0], 2}, joined(fixed, stacks))[0];
}

Value ragged_dot(const SourceOp& op) {
  const Dot dot = dot_axes(op);
  const Axes ragged = op.axes("lhs_ragged_dimensions");
  const Value sizes = op.operands[2];
  require(ragged.size() == 1 && sizes.rank() > 0 && is_integer(sizes.dtype()), op.name,
          "needs one ragged axis and an array of sizes, not {} and {}", listed(ragged),
          sizes.type());
  require_axis(op.name, ragged[0], op.operands[0].type());
  require_axes(op.name, "axes", joined(dot.lhs_batch, dot.lhs_contracting), op.operands[0].type());
  if (!contains(joined(dot.lhs_batch, dot.lhs_contracting), ragged[0])) {
    return ragged_rows(op, dot, ragged[0], groups_of(sizes));
  }
  // This also checks the axes.
  const Value whole = multiply(dot, op.operands[0], op.operands[1], op.result_dtype());
  if (contains(dot.lhs_batch, ragged[0])) return whole;
  return ragged_terms(op, dot, ragged[0], groups_of(sizes));
}

}  // namespace

Translations ragged_dot_translations() { return {{"chlo.ragged_dot", 3, single(ragged_dot)}}; }

}  // namespace gx::stablehlo
