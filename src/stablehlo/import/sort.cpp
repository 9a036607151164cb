// Sorting, and the ops that keep the first k of a sorted axis.

#include "ir/axes.h"
#include "ir/build.h"
#include "ir/checks.h"
#include "stablehlo/import/selection.h"
#include "stablehlo/import/shared.h"

namespace gx::stablehlo {
namespace {

using namespace ir;

Values sort(const SourceOp& op) {
  const int64_t rank = op.operand(0).rank();
  const int64_t axis = op.attributes.integer_or("dimension", -1);
  require(axis >= -rank && axis < rank, op.name, "{} has no axis {}", op.operand(0).type(), axis);
  return emit_all(Sort{static_cast<int>((axis + rank) % rank), op.scalar_region(0)}, op.operands);
}

/// The elements of each array where `keys` has its `count` largest along `axis`.
Values at_largest(const SourceOp& op, Value keys, const Values& arrays, int axis, Extent count) {
  require_same_shapes(op.name, types_of(joined(Values{keys}, arrays)));
  const int64_t length = keys.shape()[axis].value();
  require(count.value() >= 0 && count.value() <= length && index_type(length) == int32 &&
              !is_complex(keys.dtype()),
          op.name, "cannot take the top {} along axis {} of {}", count, axis, arrays[0].type());
  const int last = keys.rank() - 1;
  const Extents others = erased(keys.shape(), axis);
  const auto as_rows = [&](Value x) {
    return reshape(move_axis(x, axis, last), {product(others), length});
  };
  const Value positions = positions_of_largest(as_rows(keys), count.value());
  return map_each(arrays, [&](Value x) {
    const auto* numbers = x.node->op.as<Iota>();
    const Value taken = numbers != nullptr && numbers->axis == axis
                            ? convert(positions, x.dtype())
                            : take_from_rows(as_rows(x), positions);
    return move_axis(reshape(taken, inserted(others, last, count)), last, axis);
  });
}

Values largest(const SourceOp& op, Extent count) {
  const Value x = op.operands[0];
  const int axis = x.rank() - 1;
  require_axis(op.name, axis, x.type());
  const Values arrays = {x, emit(Iota{x.type().with(int32), axis})};
  return at_largest(op, total_order_key(x), arrays, axis, count);
}

/// Keys whose largest come first in `order`, if that only compares the first array's elements.
std::optional<Value> keys_for(const Graph& order, Value x) {
  const Node& test = *order.results()[0].node;
  const Values pair(order.parameters().begin(), order.parameters().begin() + 2);
  if (test.operands != pair || is_complex(x.dtype())) return std::nullopt;
  if (test.op == Op(Compare{Comparison::gt})) return total_order_key(x);
  if (test.op == Op(Compare{Comparison::lt})) return unary(UnaryKind::not_, total_order_key(x));
  return std::nullopt;
}

Values top_k(const SourceOp& op) { return largest(op, op.attributes.at("k").integer()); }

Extent scalar_operand(const SourceOp& op, int index) {
  const Extents values = op.constant_shape(index);
  require(values.size() == 1, op.name, "operand {} must be a scalar", index);
  return values[0];
}

Values dynamic_top_k(const SourceOp& op) { return largest(op, scalar_operand(op, 1)); }

/// The attributes that a custom call carries for its target.
const Attributes& configuration(const SourceOp& op) {
  const Attribute* apart = op.attributes.find("mhlo.backend_config");
  return (apart != nullptr ? *apart : op.attributes.at("backend_config")).dictionary();
}

Values legacy_top_k(const SourceOp& op) {
  return largest(op, op.attributes.at("mhlo.attributes").dictionary().at("k").integer());
}

/// The exact answer, which meets every recall target. Operands: arrays, then as many initial
/// values.
Values approximate_top_k(const SourceOp& op) {
  const int64_t axis = configuration(op).at("reduction_dim").integer();
  require(axis >= 0 && axis < op.operand(0).rank(), op.name, "{} has no axis {}",
          op.operand(0).type(), axis);
  const Values arrays(op.operands.begin(), op.operands.begin() + std::ssize(op.operands) / 2);
  const Sort order{static_cast<int>(axis), op.scalar_region(0)};
  order.infer(types_of(arrays));
  // Unless it aggregates, it returns more than k, and only the result's type says how many.
  const bool takes_count = op.operands.size() % 2 == 1;
  if (!takes_count) require_axis(op.name, order.axis, op.result_type());
  const Extent count =
      takes_count ? scalar_operand(op, std::ssize(op.operands) - 1) : op.result_type().shape[axis];
  if (const std::optional<Value> keys = keys_for(*order.comparator, arrays[0])) {
    return at_largest(op, *keys, arrays, order.axis, count);
  }
  return map_each(emit_all(order, arrays),
                  [&](Value sorted) { return slice_axis(sorted, order.axis, {0, count}); });
}

}  // namespace

Translations sort_translations() {
  return {
      {"stablehlo.sort", variadic, sort},
      {"chlo.top_k", 1, top_k},
      {"mhlo.topk", 1, legacy_top_k},
      {"stablehlo.dynamic_top_k", 2, dynamic_top_k},
      {"ApproxTopK", variadic, approximate_top_k},
      {"stablehlo.dynamic_approx_top_k", variadic, approximate_top_k},
  };
}

}  // namespace gx::stablehlo
