#include "transform/graphs.h"

#include <unordered_set>

#include "ir/build.h"

namespace gx::transform {

using ir::Value;
using ir::Values;

Extents key_of(const Mask& a, const Mask& b) {
  Extents key = {std::ssize(a)};
  for (const bool flag : join(a, b)) key.emplace_back(flag ? 1 : 0);
  return key;
}

Mask nonzero(const ir::Tangents& tangents) {
  return map_each(tangents, [](const ir::Tangent& tangent) { return tangent.has_value(); });
}

Values present(const ir::Tangents& tangents) {
  Values values;
  for (const ir::Tangent& tangent : tangents) {
    if (tangent) values.push_back(*tangent);
  }
  return values;
}

Value or_zeros(const ir::Tangent& tangent, const Type& type) {
  return tangent ? *tangent : ir::zeros(type);
}

Mask inexact(const Types& types) {
  return map_each(types, [](const Type& type) { return is_inexact(type.dtype); });
}

ir::ValueMap<bool> dependents(const ir::Graph& graph, const Mask& parameters) {
  ir::ValueMap<bool> depends(graph);
  depends.set(graph.parameters(), parameters);
  for (const ir::Node& node : graph.nodes()) {
    if (!any(depends[node.operands])) continue;
    for (const Value result : node.results()) depends[result] = true;
  }
  return depends;
}

ir::ValueMap<bool> sources(const ir::Graph& graph, const Values& inputs, const Values& outputs) {
  ir::ValueMap<bool> is_input(graph);
  for (const Value input : inputs) is_input[input] = true;
  ir::ValueMap<bool> needed(graph);
  for (const Value output : outputs) needed[output] = true;
  const auto is_computed = [&](Value value) { return needed[value] && !is_input[value]; };
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    if (std::ranges::none_of(node->results(), is_computed)) continue;
    for (const Value operand : node->operands) needed[operand] = true;
  }
  return needed;
}

ir::Region extract(const ir::Graph& graph, const Values& inputs, const Values& outputs) {
  const ir::ValueMap<bool> needed = sources(graph, inputs, outputs);
  return ir::build(ir::types_of(inputs), [&](const Values& parameters) {
    ir::ValueMap<Value> copies(graph);
    copies.set(inputs, parameters);
    const auto is_missing = [&](Value value) {
      return needed[value] && copies[value].node == nullptr;
    };
    for (const ir::Node& node : graph.nodes()) {
      if (std::ranges::none_of(node.results(), is_missing)) continue;
      expect(!node.op.is<ir::Parameter>(), "outputs that depend on the inputs alone");
      const auto site = CallSite::replace(node.location);
      for (const Value copy : ir::emit_all(node.op, copies[node.operands])) {
        if (is_missing(node.result(copy.index))) copies[node.result(copy.index)] = copy;
      }
    }
    return copies[outputs];
  });
}

Values emit_call(const ir::Region& body, const Values& operands) {
  struct Trimmed {
    Mask used;
    Values results;
    ir::Region body;
  };
  const Trimmed& trimmed = body->memo().get({}, [&] {
    std::unordered_set<Value> seen(body->parameters().begin(), body->parameters().end());
    Values results;
    for (const Value result : body->results()) {
      if (seen.insert(result).second) results.push_back(result);
    }
    const Mask used = sources(*body, {}, results)[body->parameters()];
    return Trimmed{used, results, extract(*body, filter(body->parameters(), used), results)};
  });

  ir::ValueMap<Value> values(*body);
  values.set(body->parameters(), operands);
  if (!trimmed.results.empty()) {
    values.set(trimmed.results,
               ir::emit_all(ir::Call{trimmed.body}, filter(operands, trimmed.used)));
  }
  return values[body->results()];
}

Values emit_scan(Extent length, bool reverse, const Loop<Value>& operands,
                 const std::function<Values(const Loop<Value>&)>& body) {
  ir::Builder builder;
  Loop<Value> parameters{builder.parameters(ir::types_of(operands.invariants)),
                         builder.parameters(ir::types_of(operands.carries))};
  for (const Value stack : operands.steps) {
    parameters.steps.push_back(builder.parameter({stack.dtype(), drop(stack.shape(), 1)}));
  }
  const ir::Region whole = builder.finish(body(parameters));
  if (whole->results().empty()) return {};

  const ir::ValueMap<bool> needed = sources(*whole, {}, whole->results());
  const Loop<bool> used{needed[parameters.invariants], Mask(parameters.carries.size(), true),
                        needed[parameters.steps]};
  const ir::Scan scan{
      .body = extract(*whole, filter(parameters.all(), used.all()), whole->results()),
      .length = length,
      .invariants = count(used.invariants),
      .carries = count(used.carries),
      .reverse = reverse};
  return ir::emit_all(scan, filter(operands.all(), used.all()));
}

}  // namespace gx::transform
