#include "ir/evaluate.h"

#include "ir/checks.h"

namespace gx::ir {

Literals evaluate(const Graph& graph, const Literals& arguments) {
  const auto fits = [](Value parameter, const Literal& argument) {
    return may_equal(parameter.type(), argument.type());
  };
  if (!std::ranges::equal(graph.parameters(), arguments, fits)) {
    fail("evaluate", "the graph takes {} but is given {}", listed(types_of(graph.parameters())),
         listed(map_each(arguments, &Literal::type)));
  }
  return interpret(graph, arguments, [](const Node& node, const Literals& operands) {
    return node.op.evaluate(operands);
  });
}

}  // namespace gx::ir
