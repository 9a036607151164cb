// chlo.ragged_dot, as a loop over the groups, and over the tiles of the ragged axis in each.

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

/// A stretch of the ragged axis that starts at a group's `begin`, or else ends with the axis.
struct Tile {
  Value start;
  Extent length;
  /// The group, counted from `start`.
  Group group;

  Values corner(Value x, int axis) const {
    Values starts(x.rank(), scalar(int64, 0));
    starts[axis] = start;
    return starts;
  }

  Value of(Value x, int axis) const {
    Extents sizes = x.shape();
    sizes[axis] = length;
    return emit_all(DynamicSlice{sizes}, joined(Values{x}, corner(x, axis)))[0];
  }
};

/// Folds `step` over tiles that cover a group, one of `groups` along an axis of this extent. It
/// takes the tile, then the operands with the state last.
Value fold_tiles(const Group& group, Extent extent, Extent groups, const Values& operands,
                 const std::function<Value(const Tile&, const Values&)>& step) {
  // Half of a group's last tile is wasted, while a long tile uses its right side better.
  constexpr int64_t granule = 24, longest = 16 * granule, tiles_per_group = 4;
  if (group.begin.rank() > 0 || !extent.is_static() || !groups.is_static() ||
      extent.value() <= granule)
    return step({scalar(int64, 0), extent, group}, operands);
  const int64_t typical = extent.value() / std::max<int64_t>(groups.value(), 1);
  const int64_t length =
      std::clamp(typical / tiles_per_group / granule * granule, granule, longest);
  const auto within = [&](Value at) {
    return binary(BinaryKind::minimum, binary(BinaryKind::maximum, at, scalar(int64, 0)),
                  extent_value(extent));
  };
  const Values all = joined(Values{within(group.end)}, operands, Values{within(group.begin)});
  const ir::Region goes_on = build(types_of(all), [](const Values& x) {
    return Values{compare(Comparison::lt, x.back(), x[0])};
  });
  const ir::Region body = build(types_of(all), [&](const Values& x) {
    const Value start = binary(BinaryKind::minimum, x.back(), extent_value(extent - length));
    const Tile tile{start, length, {x.back() - start, x[0] - start}};
    return Values{step(tile, {x.begin() + 1, x.end() - 1}), x.back() + extent_value(length)};
  });
  return emit_all(While{goes_on, body, static_cast<int>(operands.size())}, all)[0];
}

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
  const Values stacks = {groups.begin, groups.end, move_axis(op.operands[1], grouped[0], 0)};
  // One group's product gives the type, which the program may have stated wrongly.
  const Value one = multiply(dot, lhs, zeros(step_type(stacks[2])), op.result_dtype());
  const Values fixed = {lhs, zeros(one.type())};
  const ir::Region step =
      build(joined(types_of(fixed), map_each(stacks, step_type)), [&](const Values& x) {
        const int axis = position(kept, ragged);
        const auto rows = [&](const Tile& tile, const Values& y) {
          const Value product = multiply(dot, tile.of(y[0], ragged), y[1], op.result_dtype());
          const Value part =
              tile.group.choose(axis_range(0, axis + 1), product, tile.of(y[2], axis));
          return emit_all(DynamicUpdateSlice{},
                          joined(Values{y[2], part}, tile.corner(y[2], axis)))[0];
        };
        return Values{fold_tiles({x[2], x[3]}, lhs.shape()[ragged], groups.end.shape()[0],
                                 {x[0], x[4], x[1]}, rows)};
      });
  return emit_all(Scan{step, groups.end.shape()[0], 1, 1}, joined(fixed, stacks))[0];
}

/// Each group of the terms has a sum of its own, of the type `one`.
Value ragged_terms(const SourceOp& op, const Dot& dot, int ragged, const Group& groups,
                   const Type& one) {
  const int count = position(dot.lhs_contracting, ragged) + 1;
  const Values fixed = {op.operands[0], op.operands[1]};
  const Values stacks = {groups.begin, groups.end};
  const ir::Region step =
      build(joined(types_of(fixed), map_each(stacks, step_type)), [&](const Values& x) {
        const auto terms = [&](const Tile& tile, const Values& y) {
          const auto side = [&](Value whole, const Axes& batch, const Axes& summed) {
            return tile.group.mask(joined(batch, first(summed, count)),
                                   tile.of(whole, summed[count - 1]));
          };
          return y[2] + multiply(dot, side(y[0], dot.lhs_batch, dot.lhs_contracting),
                                 side(y[1], dot.rhs_batch, dot.rhs_contracting), y[2].dtype());
        };
        const Value sum =
            fold_tiles({x[2], x[3]}, x[0].shape()[ragged], groups.end.shape()[0],
                       {x[0], x[1], zeros(one.with(arithmetic_type(one.dtype)))}, terms);
        return Values{convert(sum, one.dtype)};
      });
  return emit_all(Scan{step, groups.end.shape()[0], 2}, joined(fixed, stacks))[0];
}

Value by_named_axes(const SourceOp& op) {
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
  return ragged_terms(op, dot, ragged[0], groups_of(sizes), whole.type());
}

/// As a composite, it lists its axes without their names.
Value ragged_dot(const SourceOp& op) {
  const Attribute* listed = op.attributes.find("ragged_dot_dimension_numbers");
  if (listed == nullptr || !listed->is_list()) return by_named_axes(op);
  constexpr std::array names = {"lhs_batching_dimensions",    "rhs_batching_dimensions",
                                "lhs_contracting_dimensions", "rhs_contracting_dimensions",
                                "lhs_ragged_dimensions",      "rhs_group_dimensions"};
  require(listed->list().size() == names.size(), op.name, "needs {} lists of axes", names.size());
  Attributes named;
  for (size_t i = 0; i < names.size(); ++i) named.add(names[i], listed->list()[i]);
  return by_named_axes({op.name, named, op.operands, op.result_types, op.operation, op.scope});
}

}  // namespace

Translations ragged_dot_translations() { return {{"chlo.ragged_dot", 3, single(ragged_dot)}}; }

}  // namespace gx::stablehlo
