#include "lower/masked.h"

#include "ir/scalar.h"
#include "optimize/rules/match.h"

namespace gx::lower {
namespace {

using namespace ir;

/// What stands in a value's masked places.
enum class Filling : std::uint8_t { none, zero, very_negative };

Filling filling_of_constant(Value value) {
  const Literal* literal = optimize::uniform_literal(value);
  if (literal == nullptr || !is_float(value.dtype())) return Filling::none;
  const double number = load(*literal).real();
  return number == 0 ? Filling::zero : number <= -1e3 ? Filling::very_negative : Filling::none;
}

Filling filling_of(const Node& node, const std::vector<Filling>& operands, bool follows_data) {
  using enum Filling;
  const Op& op = node.op;
  if (op.is<Select>()) {
    if (follows_data) return std::max(operands[1], operands[2]);
    return std::max(filling_of_constant(node.operands[1]), filling_of_constant(node.operands[2]));
  }
  if (op.is<Broadcast, Transpose, Reshape, Convert>() || op == Op(Unary{UnaryKind::negate}) ||
      op == Op(Binary{BinaryKind::divide}))
    return operands[0];
  if (op == Op(Unary{UnaryKind::exp})) return operands[0] == very_negative ? zero : none;
  if (op == Op(Binary{BinaryKind::multiply})) return std::max(operands[0], operands[1]);
  if (op == Op(Binary{BinaryKind::add}) || op == Op(Binary{BinaryKind::subtract}))
    return contains(operands, very_negative) ? very_negative : std::min(operands[0], operands[1]);
  return none;
}

}  // namespace

ValueMap<bool> masked_values(const Graph& graph) {
  ValueMap<Filling> fillings(graph, Filling::none);
  ValueMap<bool> masked(graph);
  // A condition on floats, such as a rectifier's or dropout's, is scattered and not in blocks.
  ValueMap<bool> follows_data(graph);
  for (const Node& node : graph.nodes()) {
    if (node.types.size() != 1 || node.operands.empty()) continue;
    const Value result = node.result();
    follows_data[result] =
        is_float(node.operands[0].dtype()) || contains(follows_data[node.operands], true);
    fillings[result] = filling_of(node, fillings[node.operands], follows_data[node.operands[0]]);
    masked[result] = fillings[result] == Filling::zero;
  }
  return masked;
}

}  // namespace gx::lower
