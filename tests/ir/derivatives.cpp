#include "ir/derivatives.h"

#include <ranges>

#include "ir/axes.h"
#include "ir/tangents.h"

namespace gx::ir {

Region graph_of(const Op& op, const Types& operands) {
  return build(operands, [&](const Values& x) { return emit_all(op, x); });
}

Region forward(const Graph& graph, const Axes& varied) {
  const Types types = types_of(graph.parameters());
  return build(joined(types, pick(types, varied)), [&](const Values& x) {
    Duals arguments;
    for (size_t i = 0; i < types.size(); ++i) arguments.push_back({x[i]});
    for (size_t i = 0; i < varied.size(); ++i) arguments[varied[i]].tangent = x[types.size() + i];
    Duals results = interpret(graph, arguments, [](const Node& node, const Duals& operands) {
      return emit_duals(node.op, operands);
    });
    std::erase_if(results, [](const Dual& result) { return !is_inexact(result.value.dtype()); });
    return map_each(results, tangent_or_zeros);
  });
}

Region backward(const Graph& linear, size_t known) {
  Builder builder;
  ValueMap<Tangent> values(linear);
  for (const Value parameter : std::span(linear.parameters()).first(known)) {
    values[parameter] = builder.parameter(parameter.type());
  }
  std::vector<const Node*> linear_nodes;
  for (const Node& node : linear.nodes()) {
    if (node.op.is<Parameter>()) continue;
    const Tangents operands = values[node.operands];
    if (contains(operands, std::nullopt)) {
      linear_nodes.push_back(&node);
    } else {
      const Values results = emit_all(node.op, map_each(operands, [](Tangent x) { return *x; }));
      values.set(node.results(), {results.begin(), results.end()});
    }
  }

  ValueMap<Tangent> cotangents(linear);
  const auto accumulate = [&](Value value, Tangent more) {
    expect(!more || more->type() == value.type(), "a cotangent of its value's type");
    cotangents[value] = add(cotangents[value], more);
  };
  for (const Value result : linear.results()) accumulate(result, builder.parameter(result.type()));
  for (const Node* node : std::views::reverse(linear_nodes)) {
    const Tangents given = node->op.transpose(types_of(node->operands), values[node->operands],
                                              cotangents[node->results()]);
    for (size_t i = 0; i < given.size(); ++i) accumulate(node->operands[i], given[i]);
  }
  return builder.finish(map_each(std::span(linear.parameters()).subspan(known),
                                 [&](Value x) { return tangent_or_zeros({x, cotangents[x]}); }));
}

}  // namespace gx::ir
