#include "transform/batch.h"

#include "ir/build.h"
#include "transform/call_rule.h"
#include "transform/graphs.h"
#include "transform/jvp.h"

namespace gx::transform {
namespace {

using ir::Batched;
using ir::Value;
using ir::Values;
using Batcheds = std::vector<Batched>;

BatchAxes axes_of(const Batcheds& items) { return map_each(items, &Batched::axis); }
Values values_of(const Batcheds& items) { return map_each(items, &Batched::value); }

Mask mapped(const BatchAxes& axes) {
  return map_each(axes, [](std::optional<int> axis) { return axis.has_value(); });
}

BatchAxes first_axes(const Mask& mask) {
  return map_each(mask, [](bool flag) { return flag ? std::optional(0) : std::nullopt; });
}

Batcheds along(const Values& values, const BatchAxes& axes) {
  Batcheds items;
  for (size_t i = 0; i < values.size(); ++i) items.push_back({values[i], axes[i]});
  return items;
}

/// Gives the flagged items their batch axis first.
Batcheds lead(Batcheds items, const Mask& mask, Extent size) {
  for (size_t i = 0; i < items.size(); ++i) {
    if (is_set(mask, i)) items[i] = {ir::batch_at(items[i], 0, size), 0};
  }
  return items;
}

/// Chooses for each example. All three have their batch axis first.
Value select_examples(Value condition, Value a, Value b) {
  return ir::select(ir::broadcast(condition, a.shape(), {0}), a, b);
}

Batcheds batch_op(const ir::Scan& scan, const Batcheds& operands, Extent size) {
  Loop<Batched> inputs = by_role(scan, operands);
  BatchAxes step_axes;
  for (auto& [stack, axis] : inputs.steps) {
    if (axis == 0) stack = ir::move_axis(stack, 0, 1);
    step_axes.push_back(axis ? std::optional(std::max(*axis - 1, 0)) : std::nullopt);
  }
  const auto batch_body = [&](const Mask& carries) -> const Batch& {
    return batch(scan.body, join(axes_of(inputs.invariants), first_axes(carries), step_axes), size,
                 carries);
  };
  const Mask carries = fixed_point(mapped(axes_of(inputs.carries)),
                                   [&](const Mask& mask) { return mapped(batch_body(mask).axes); });
  inputs.carries = lead(inputs.carries, carries, size);

  ir::Scan batched = scan;
  batched.body = batch_body(carries).graph;
  BatchAxes axes = batch_body(carries).axes;
  for (size_t i = scan.carries; i < axes.size(); ++i) {
    if (axes[i]) ++*axes[i];
  }
  return along(ir::emit_all(batched, values_of(inputs.all())), axes);
}

/// If the examples stop at different times, the loop runs until the last does and holds the state
/// of the others still.
Batcheds batch_op(const ir::While& loop, const Batcheds& operands, Extent size) {
  const Batcheds invariants = take(operands, loop.invariants);
  const Batcheds initial = drop(operands, loop.invariants);
  const auto all_axes = [&](const Mask& state) {
    return join(axes_of(invariants), first_axes(state));
  };
  const Mask state = fixed_point(mapped(axes_of(initial)), [&](const Mask& mask) {
    if (batch(loop.condition, all_axes(mask), size).axes[0]) return Mask(mask.size(), true);
    return mapped(batch(loop.body, all_axes(mask), size, mask).axes);
  });
  const Batch& condition = batch(loop.condition, all_axes(state), size);
  const Batch& body = batch(loop.body, all_axes(state), size, state);
  const Values inputs = values_of(join(invariants, lead(initial, state, size)));

  ir::While batched{condition.graph, body.graph, loop.invariants};
  if (condition.axes[0]) {
    batched.condition = ir::build(ir::types_of(inputs), [&](const Values& in) -> Values {
      return {ir::reduce(ir::BinaryKind::or_, ir::emit_inline(*condition.graph, in)[0], {0})};
    });
    batched.body = ir::build(ir::types_of(inputs), [&](const Values& in) {
      const Value goes_on = ir::emit_inline(*condition.graph, in)[0];
      Values next = ir::emit_inline(*body.graph, in);
      for (size_t i = 0; i < next.size(); ++i) {
        next[i] = select_examples(goes_on, next[i], in[loop.invariants + i]);
      }
      return next;
    });
  }
  return along(ir::emit_all(batched, inputs), first_axes(state));
}

/// Runs a branch for every example. Those that did not choose it get no derivative through it, so
/// that an infinity there cannot turn their gradient into NaN.
Values emit_masked_branch(const ir::Region& branch, Value chosen, Batcheds arguments, Extent size) {
  const Mask used = sources(*branch, {}, branch->results())[branch->parameters()];
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!used[i] || !is_inexact(arguments[i].value.dtype())) continue;
    const Value x = ir::batch_at(arguments[i], 0, size);
    arguments[i] = {select_examples(chosen, x, ir::emit(ir::StopGradient{}, x)), 0};
  }
  const Batch& batched =
      batch(branch, axes_of(arguments), size, Mask(branch->results().size(), true));
  return ir::emit_inline(*batched.graph, values_of(arguments));
}

Batcheds batch_op(const ir::Case& choice, const Batcheds& operands, Extent size) {
  const Batcheds arguments = drop(operands, 1);
  if (!operands[0].axis) {
    Mask results;
    for (const ir::Region& branch : choice.branches) {
      results = either(results, mapped(batch(branch, axes_of(arguments), size).axes));
    }
    const ir::Case batched{map_each(choice.branches, [&](const ir::Region& branch) {
      return batch(branch, axes_of(arguments), size, results).graph;
    })};
    return along(ir::emit_all(batched, values_of(operands)), first_axes(results));
  }

  // Read as unsigned, every index that is out of range lies beyond the last branch.
  const Value index = ir::emit(ir::Bitcast{uint32}, operands[0].value);
  Values results;
  for (size_t b = 0; b < choice.branches.size(); ++b) {
    const bool is_last = b + 1 == choice.branches.size();
    const Value chosen = ir::compare(is_last ? ir::Comparison::ge : ir::Comparison::eq, index,
                                     ir::full_like(index, static_cast<double>(b)));
    Values outputs = emit_masked_branch(choice.branches[b], chosen, arguments, size);
    for (size_t i = 0; i < results.size(); ++i) {
      outputs[i] = select_examples(chosen, outputs[i], results[i]);
    }
    results = std::move(outputs);
  }
  return along(results, BatchAxes(results.size(), 0));
}

/// A rule may depend on the batch where its body does not, so all results of both get the axis.
ir::Region batch_fully(const ir::Region& graph, const BatchAxes& axes, Extent size) {
  return batch(graph, axes, size, Mask(graph->results().size(), true)).graph;
}

Batcheds batch_op(const ir::Call& call, Batcheds operands, Extent size) {
  const BatchAxes first(call.body->results().size(), 0);
  if (const auto* custom = rule_of<CustomDerivative>(call)) {
    const auto differentiate = [inner = custom->jvp, axes = axes_of(operands),
                                size](const Mask& active) {
      return batch_fully(inner(active), interleave(axes, active), size);
    };
    const ir::Region body = batch_fully(call.body, axes_of(operands), size);
    return along(
        ir::emit_all(call_with(body, CustomDerivative{differentiate}), values_of(operands)), first);
  }
  if (const auto* custom = rule_of<CustomTranspose>(call)) {
    Mask linear(custom->residuals, false);
    linear.resize(operands.size(), true);
    operands = lead(operands, linear, size);
    const BatchAxes axes = join(take(axes_of(operands), custom->residuals), first);
    const CustomTranspose rule{custom->residuals, batch_fully(custom->transposed, axes, size)};
    const ir::Region body = batch_fully(call.body, axes_of(operands), size);
    return along(ir::emit_all(call_with(body, rule), values_of(operands)), first);
  }
  const Batch& body = batch(call.body, axes_of(operands), size);
  return along(ir::emit_all(ir::Call{body.graph, call.rule}, values_of(operands)), body.axes);
}

Batcheds batch_node(const ir::Node& node, const Batcheds& operands, Extent size) {
  const ir::Op& op = node.op;
  if (!any(mapped(axes_of(operands)))) {
    return along(ir::emit_all(op, values_of(operands)), BatchAxes(node.types.size()));
  }
  if (const auto* scan = op.as<ir::Scan>()) return batch_op(*scan, operands, size);
  if (const auto* loop = op.as<ir::While>()) return batch_op(*loop, operands, size);
  if (const auto* choice = op.as<ir::Case>()) return batch_op(*choice, operands, size);
  if (const auto* call = op.as<ir::Call>()) return batch_op(*call, operands, size);
  return op.batch(operands, size);
}

}  // namespace

const Batch& batch(const ir::Region& graph, const BatchAxes& axes, Extent size,
                   const Mask& leading) {
  Extents key = join(Extents{size}, key_of(leading));
  for (const std::optional<int> axis : axes) key.emplace_back(axis.value_or(-1));
  return graph->memo().get(key, [&] {
    Types types = ir::types_of(graph->parameters());
    for (size_t i = 0; i < types.size(); ++i) {
      if (axes[i]) types[i].shape.insert(types[i].shape.begin() + *axes[i], size);
    }
    ir::Builder builder;
    const auto apply = [&](const ir::Node& node, const Batcheds& operands) {
      return batch_node(node, operands, size);
    };
    const Batcheds results =
        lead(ir::interpret(*graph, along(builder.parameters(types), axes), apply), leading, size);
    return Batch{builder.finish(values_of(results)), axes_of(results)};
  });
}

}  // namespace gx::transform
