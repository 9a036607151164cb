#include "ir/graph.h"

namespace gx::ir {
namespace {

thread_local Builder* innermost = nullptr;

}  // namespace

const Type& Value::type() const { return node->types[index]; }

Values Node::results() const {
  Values values;
  values.reserve(types.size());
  for (int index = 0; index < std::ssize(types); ++index) values.push_back(result(index));
  return values;
}

Types types_of(std::span<const Value> values) { return map_each(values, &Value::type); }

Builder::Builder() : graph_(std::make_shared<Graph>()), outer_(innermost) { innermost = this; }

Builder::~Builder() {
  if (innermost == this) innermost = outer_;
}

Builder& Builder::current() {
  expect(innermost != nullptr, "a graph under construction");
  return *innermost;
}

Value Builder::parameter(Type type) {
  return graph_->parameters_.emplace_back(append(Parameter{std::move(type)}, {}).result());
}

Values Builder::parameters(std::span<const Type> types) {
  return map_each(types, [&](const Type& type) { return parameter(type); });
}

const Node& Builder::append(Op op, Values operands) {
  std::deque<Node>& nodes = graph_->nodes_;
  const int id = static_cast<int>(nodes.size());
  for (const Value operand : operands) {
    expect(operand.node->id < id && &nodes[operand.node->id] == operand.node,
           "operands from the graph being built");
  }
  Types types = op.infer(types_of(operands));
  nodes.push_back({std::move(op), std::move(operands), std::move(types), CallSite::current(), id});
  return nodes.back();
}

Region Builder::finish(Values results) {
  expect(innermost == this, "graphs to be finished from the inside out");
  innermost = outer_;
  graph_->results_ = std::move(results);
  return std::move(graph_);
}

Region build(std::span<const Type> parameters, const std::function<Values(const Values&)>& body) {
  Builder builder;
  return builder.finish(body(builder.parameters(parameters)));
}

Values emit_inline(const Graph& graph, const Values& arguments) {
  return interpret(graph, arguments, [](const Node& node, Values operands) {
    return emit_all(node.op, std::move(operands));
  });
}

}  // namespace gx::ir
