#include "ir/verify.h"

#include <unordered_set>

#include "ir/checks.h"

namespace gx::ir {
namespace {

/// Whether the value is a result of one of the graph's first `count` nodes.
bool is_among_first(const Graph& graph, int count, Value value) {
  const Node* node = value.node;
  return node != nullptr && node->id >= 0 && node->id < count && &graph.nodes()[node->id] == node &&
         value.index >= 0 && value.index < std::ssize(node->types);
}

void verify_node(const Graph& graph, const Node& node, int position) {
  const auto site = CallSite::replace(node.location);
  const std::string_view op = node.op.name();
  require(node.id == position, op, "node {} has the id {}", position, node.id);
  for (const Value operand : node.operands) {
    require(is_among_first(graph, position, operand), op,
            "node {} uses a value that no earlier node of its graph gives", position);
  }
  const Types inferred = node.op.infer(types_of(node.operands));
  require(inferred == node.types, op, "node {} has the types {} but gives {}", position,
          listed(node.types), listed(inferred));
}

/// A region that several ops share is verified once.
void verify_graph(const Graph& graph, std::unordered_set<const Graph*>& seen) {
  if (!seen.insert(&graph).second) return;
  Values parameters;
  int count = 0;
  for (const Node& node : graph.nodes()) {
    // First, since the node's shape rule reads the regions' results.
    for (const Region& region : node.op.regions()) verify_graph(*region, seen);
    verify_node(graph, node, count++);
    if (node.op.is<Parameter>()) parameters.push_back(node.result());
  }
  require(parameters == graph.parameters(), Parameter::name,
          "the graph's parameter nodes are not its {} parameters", graph.parameters().size());
  for (const Value result : graph.results()) {
    require(is_among_first(graph, count, result), "return", "a result is not a value of its graph");
  }
}

}  // namespace

void verify(const Graph& graph, std::string_view pass) {
  std::unordered_set<const Graph*> seen;
  try {
    verify_graph(graph, seen);
  } catch (const Error& error) {
    throw Error(fmt::format("{}: left a malformed graph: {}", pass, error.what()));
  }
}

}  // namespace gx::ir
