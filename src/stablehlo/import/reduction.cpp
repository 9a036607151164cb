// Reductions over axes and over sliding windows.

#include "ir/axes.h"
#include "ir/build.h"
#include "ir/checks.h"
#include "stablehlo/import/any_region.h"
#include "stablehlo/import/shared.h"

namespace gx::stablehlo {
namespace {

using namespace ir;
using Integers = std::vector<int64_t>;

/// Arrays of one shape and an initial value for each, in the combiner's element types.
struct Reduced {
  Reduced(const SourceOp& op, std::span<const Value> operands) : combiner(combiner_of(op)) {
    require(!operands.empty() && operands.size() % 2 == 0, op.name,
            "takes arrays and as many initial values, not {}", listed(types_of(operands)));
    arrays = promoted(op, operands.first(operands.size() / 2), *combiner);
    initial = promoted(op, operands.last(operands.size() / 2), *combiner);
  }

  ir::Region combiner;
  Values arrays;
  Values initial;
};

Values reduce_op(const SourceOp& op) {
  const Reduced reduced(op, op.operands);
  return reduce_from(reduced.arrays, reduced.initial, op.axes("dimensions"), reduced.combiner);
}

/// How a window slides along every axis of an array.
class Sliding {
 public:
  Sliding(const SourceOp& op, const Integers& sizes, const Integers& strides,
          const Integers& base_dilations, const Integers& dilations, const Integers& edges) {
    const int rank = op.operand(0).rank();
    for (const Integers* list : {&sizes, &strides, &base_dilations, &dilations}) {
      require(std::ssize(*list) == rank && std::ranges::all_of(*list, [](auto n) { return n > 0; }),
              op.name, "a window over {} needs one positive number per axis, not {}",
              op.operand(0).type(), listed(*list));
    }
    pad_.axes = paddings_of(op, edges, rank);
    for (int axis = 0; axis < rank; ++axis) {
      pad_.axes[axis].interior = base_dilations[axis] - 1;
      if (sizes[axis] == 1 && strides[axis] == 1) continue;
      const int at = axis + static_cast<int>(windows_.size());
      windows_.push_back({at, sizes[axis], strides[axis], dilations[axis]});
    }
  }

  static Sliding of(const SourceOp& op) {
    const auto per_axis = [&](std::string_view attribute) {
      return op.integers(attribute, op.operand(0).rank(), 1);
    };
    return {op,
            op.attributes.integers_or_empty("window_dimensions"),
            per_axis("window_strides"),
            per_axis("base_dilations"),
            per_axis("window_dilations"),
            op.attributes.integers_or_empty("padding")};
  }

  /// The windows over `x`, padded with `fill`.
  Value over(Value x, Value fill) const {
    x = emit(pad_, x, fill);
    for (const Windows& windows : windows_) x = emit(windows, x);
    return x;
  }

  /// The axes of `over` that run within a window.
  Axes offsets() const {
    return map_each(windows_, [](const Windows& windows) { return windows.axis + 1; });
  }

  /// The most windows that hold one element.
  int64_t overlap() const {
    int64_t count = 1;
    for (const Windows& windows : windows_) count *= overlap(windows);
    return count;
  }

  /// Given a value for each window, `overlap` arrays of the shape that they slid over. Among them,
  /// each element has the values of all the windows that hold it, and otherwise others or `fill`.
  /// They list the windows in the reverse of row-major order.
  Values spread_back(Value per_window, Value fill, const Extents& shape) const {
    std::vector<Pad> shifts = {
        {map_each(pad_.axes, [](const Padding& edges) { return Padding{-edges.low}; })}};
    for (int inserted_axes = 0; const Windows& windows : windows_) {
      const int axis = windows.axis - inserted_axes++;
      Extents repeated = per_window.shape();
      repeated[axis] *= windows.stride;
      per_window = reshape(insert_axis(per_window, axis + 1, windows.stride), repeated);
      for (Pad shift : std::exchange(shifts, {})) {
        for (int64_t earlier = 0; earlier < overlap(windows); ++earlier) {
          shifts.push_back(shift);
          shift.axes[axis].low += windows.stride;
        }
      }
    }
    return map_each(shifts, [&](Pad shift) {
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        shift.axes[axis] = shift.axes[axis].up_to(shape[axis], per_window.shape()[axis]);
      }
      return emit(shift, per_window, fill);
    });
  }

 private:
  static int64_t overlap(const Windows& windows) {
    return ceil_div(windows.reach().value(), windows.stride);
  }

  Pad pad_;
  std::vector<Windows> windows_;
};

Values reduce_windows(const Reduced& reduced, const Sliding& sliding) {
  Values windows;
  for (const Value x : reduced.arrays) {
    windows.push_back(sliding.over(x, reduced.initial[windows.size()]));
  }
  return reduce_from(windows, reduced.initial, sliding.offsets(), reduced.combiner);
}

Values reduce_window(const SourceOp& op) {
  return reduce_windows(Reduced(op, op.operands), Sliding::of(op));
}

/// Its last five operands hold what reduce_window has as attributes.
Values dynamic_reduce_window(const SourceOp& op) {
  const int first = static_cast<int>(op.operands.size()) - 5;
  const Sliding sliding(op, op.constant_operand(first), op.constant_operand(first + 1),
                        op.constant_operand(first + 2), op.constant_operand(first + 3),
                        op.constant_operand(first + 4));
  return reduce_windows(Reduced(op, std::span(op.operands).first(first)), sliding);
}

/// Of two (element, position) pairs, the earlier if `prefers` it to the later. Padding is at -1.
ir::Region chooser(const ir::Region& prefers, DType element, DType position) {
  return build(Types{{element}, {position}, {element}, {position}}, [&](const Values& x) {
    const Value in_order = compare(Comparison::lt, x[1], x[3]);
    const Value earlier = select(in_order, x[0], x[2]);
    const Value later = select(in_order, x[2], x[0]);
    const Value by_value =
        compare(Comparison::eq, emit_inline(*prefers, {earlier, later})[0], in_order);
    const Value has_padding =
        compare(Comparison::lt, binary(BinaryKind::minimum, x[1], x[3]), scalar(position, 0));
    const Value keeps_first = select(has_padding, unary(UnaryKind::not_, in_order), by_value);
    return Values{select(keeps_first, x[0], x[2]), select(keeps_first, x[1], x[3])};
  });
}

Value select_and_scatter(const SourceOp& op) {
  const Value x = op.operands[0];
  const ir::Region prefers = op.scalar_region(0);
  require_signature(op.name, "selector", prefers, Types(2, {x.dtype()}), Types{{bool_}});
  const ir::Region combiner = combiner_of(op, 1);
  const Value source = promoted(op, {&op.operands[1], 1}, *combiner)[0];
  const Value initial = promoted(op, {&op.operands[2], 1}, *combiner)[0];

  const Extent count = x.type().size();
  const DType position = index_type(count);
  const Value positions = reshape(emit(Iota{{position, {count}}}), x.shape());
  const Values padding = {scalar(x.dtype(), 0), scalar(position, -1)};
  const Sliding sliding = Sliding::of(op);
  const Values windows = {sliding.over(x, padding[0]), sliding.over(positions, padding[1])};
  const Value chosen =
      reduce_from(windows, padding, sliding.offsets(), chooser(prefers, x.dtype(), position))[1];

  // In the gradient of a pooling, each element can ask the few windows that hold it.
  constexpr int64_t max_overlap = 9;
  if (combiner_kind(*combiner) == BinaryKind::add && is_float(source.dtype()) &&
      sliding.overlap() <= max_overlap) {
    const Value nothing = scalar(source.dtype(), -0.0);
    const Values choices = sliding.spread_back(chosen, padding[1], x.shape());
    const Values amounts = sliding.spread_back(source, nothing, x.shape());
    Value total = spread(initial, x.shape());
    for (size_t i = choices.size(); i-- > 0;) {
      const Value is_chosen = compare(Comparison::eq, choices[i], positions);
      total = total + select(is_chosen, amounts[i], spread(nothing, x.shape()));
    }
    return total;
  }

  // A window that holds only padding chooses -1, which the scatter drops.
  const Scatter scatter{{.collapsed_axes = {0}, .indexed_axes = {0}}, combiner};
  const Values flat = emit_scatter(scatter, {broadcast(initial, {count}, {})},
                                   insert_axis(chosen, chosen.rank(), 1), {source});
  return reshape(flat[0], x.shape());
}

}  // namespace

Translations reduction_translations() {
  return {
      {"stablehlo.reduce", variadic, reduce_op},
      {"stablehlo.reduce_window", variadic, reduce_window},
      {"stablehlo.dynamic_reduce_window", variadic, dynamic_reduce_window},
      {"stablehlo.select_and_scatter", 3, single(select_and_scatter)},
  };
}

}  // namespace gx::stablehlo
