#include "transform/jvp.h"

#include "transform/call_rule.h"
#include "transform/graphs.h"

namespace gx::transform {
namespace {

using ir::Values;

Mask active_of(const Duals& duals) { return nonzero(tangents(duals)); }

int interleaved_size(const Mask& active) { return static_cast<int>(active.size()) + count(active); }

Duals differentiate(const ir::Scan& scan, const Duals& operands) {
  Loop<bool> active = by_role(scan, active_of(operands));
  active.carries = fixed_point(active.carries, [&](const Mask& carries) {
    return jvp(scan.body, join(active.invariants, carries, active.steps), carries).active;
  });
  const Jvp& body = jvp(scan.body, active.all(), active.carries);
  const ir::Scan both{body.graph, scan.length, interleaved_size(active.invariants),
                      interleaved_size(active.carries), scan.reverse};
  return deinterleave(ir::emit_all(both, interleave(operands, active.all())), body.active);
}

Duals differentiate(const ir::While& loop, const Duals& operands) {
  const Mask invariants = take(active_of(operands), loop.invariants);
  const Mask state = fixed_point(drop(active_of(operands), loop.invariants), [&](const Mask& mask) {
    return jvp(loop.body, join(invariants, mask), mask).active;
  });
  const Mask active = join(invariants, state);
  const Values inputs = interleave(operands, active);
  const ir::Region condition = ir::build(ir::types_of(inputs), [&](const Values& in) {
    return ir::emit_inline(*loop.condition, primals(deinterleave(in, active)));
  });
  const ir::While both{condition, jvp(loop.body, active, state).graph,
                       interleaved_size(invariants)};
  return deinterleave(ir::emit_all(both, inputs), state);
}

Duals differentiate(const ir::Case& choice, const Duals& operands) {
  const Mask active = drop(active_of(operands), 1);
  Mask results;
  for (const ir::Region& branch : choice.branches) {
    results = either(results, jvp(branch, active).active);
  }
  const ir::Case both{map_each(choice.branches, [&](const ir::Region& branch) {
    return jvp(branch, active, results).graph;
  })};
  return deinterleave(ir::emit_all(both, interleave(operands, active_of(operands))), results);
}

Duals differentiate(const ir::Call& call, const Duals& operands) {
  expect(rule_of<CustomTranspose>(call) == nullptr, "a custom transpose to be transposed first");
  const Mask active = active_of(operands);
  const Values inputs = interleave(operands, active);
  if (const auto* custom = rule_of<CustomDerivative>(call)) {
    return deinterleave(ir::emit_inline(*custom->jvp(active), inputs),
                        inexact(ir::types_of(call.body->results())));
  }
  const Jvp& body = jvp(call.body, active);
  return deinterleave(ir::emit_all(ir::Call{body.graph, call.rule}, inputs), body.active);
}

Duals differentiate_node(const ir::Node& node, const Duals& operands) {
  const ir::Op& op = node.op;
  if (!any(active_of(operands)) || !any(inexact(node.types))) {
    return pair_up(ir::emit_all(op, primals(operands)), ir::Tangents(node.types.size()));
  }
  if (const auto* scan = op.as<ir::Scan>()) return differentiate(*scan, operands);
  if (const auto* loop = op.as<ir::While>()) return differentiate(*loop, operands);
  if (const auto* choice = op.as<ir::Case>()) return differentiate(*choice, operands);
  if (const auto* call = op.as<ir::Call>()) return differentiate(*call, operands);
  const Values results = ir::emit_all(op, primals(operands));
  return pair_up(results, op.jvp(primals(operands), results, tangents(operands)));
}

}  // namespace

const Jvp& jvp(const ir::Region& graph, const Mask& active, const Mask& required) {
  return graph->memo().get(key_of(active, required), [&] {
    ir::Builder builder;
    const Values parameters =
        builder.parameters(interleave(ir::types_of(graph->parameters()), active));
    const Duals results = emit_jvp(*graph, deinterleave(parameters, active));
    const Mask outputs = either(active_of(results), required);
    return Jvp{builder.finish(interleave(results, outputs)), outputs};
  });
}

void require_forward_mode(const ir::Graph& graph) {
  graph.memo().get({}, [&] {
    for (const ir::Node& node : graph.nodes()) {
      const auto* call = node.op.as<ir::Call>();
      require(call == nullptr || rule_of<CustomTranspose>(*call) == nullptr, "jvp",
              "a custom_vjp function has no forward-mode derivative; use grad, vjp or jacrev, or "
              "give it a custom_jvp instead");
      for (const ir::Region& region : node.op.regions()) require_forward_mode(*region);
    }
    return true;
  });
}

Duals emit_jvp(const ir::Graph& graph, const Duals& arguments) {
  return ir::interpret(graph, arguments, differentiate_node);
}

Values primals(const Duals& duals) { return map_each(duals, &Dual::primal); }
ir::Tangents tangents(const Duals& duals) { return map_each(duals, &Dual::tangent); }

Duals pair_up(const Values& primals, const ir::Tangents& tangents) {
  expect(primals.size() == tangents.size(), "one tangent per value");
  Duals duals;
  for (size_t i = 0; i < primals.size(); ++i) duals.push_back({primals[i], tangents[i]});
  return duals;
}

Values interleave(const Duals& duals, const Mask& active) {
  Values values;
  for (size_t i = 0; i < duals.size(); ++i) {
    values.push_back(duals[i].primal);
    if (active[i]) values.push_back(or_zeros(duals[i].tangent, duals[i].primal.type()));
  }
  return values;
}

Duals deinterleave(const Values& values, const Mask& active) {
  auto next = values.begin();
  return map_each(active, [&](bool has_tangent) {
    return Dual{*next++, has_tangent ? ir::Tangent(*next++) : std::nullopt};
  });
}

}  // namespace gx::transform
