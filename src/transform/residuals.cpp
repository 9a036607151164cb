#include "transform/residuals.h"

#include "transform/graphs.h"

namespace gx::transform {
namespace {

using ir::Value;
using ir::Values;

/// Whether saving the result could only cost more than saving the operands.
bool is_never_saved(const ir::Op& op) {
  return op.is<ir::Constant, ir::Iota, ir::Broadcast, ir::Reshape, ir::Transpose>();
}

/// Whether computing an element again costs no more than loading it.
bool is_cheap(const ir::Op& op) {
  if (const auto* unary = op.as<ir::Unary>()) {
    using enum ir::UnaryKind;
    return contains(std::array{negate, abs, sign, not_, real, imag}, unary->kind);
  }
  if (const auto* binary = op.as<ir::Binary>()) {
    using enum ir::BinaryKind;
    return contains(std::array{add, subtract, multiply, maximum, minimum, and_, or_, xor_},
                    binary->kind);
  }
  return op.is<ir::Compare, ir::Select, ir::Convert, ir::Slice>() || is_never_saved(op);
}

}  // namespace

Values choose_residuals(const ir::Graph& graph, const ir::ValueMap<bool>& unknown,
                        const Values& outputs, const Values& free) {
  ir::ValueMap<bool> wanted(graph);
  for (const Value output : outputs) wanted[output] = true;
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    if (!any(wanted[node->results()])) continue;
    if (unknown[node->result()] || is_never_saved(node->op)) {
      for (const Value operand : node->operands) wanted[operand] = true;
    }
  }

  ir::ValueMap<bool> is_free(graph);
  for (const Value value : free) is_free[value] = true;
  ir::ValueMap<bool> at_hand(graph);
  Values candidates;
  for (const ir::Node& node : graph.nodes()) {
    const bool is_repeatable = is_cheap(node.op) && !any(inverse(at_hand[node.operands]));
    for (const Value value : node.results()) {
      if (unknown[value]) continue;
      const bool is_candidate = is_free[value] ? !is_repeatable || !is_never_saved(node.op)
                                               : wanted[value] && !is_repeatable;
      if (is_candidate) candidates.push_back(value);
      at_hand[value] = is_candidate || is_repeatable;
    }
  }
  return filter(candidates, sources(graph, candidates, outputs)[candidates]);
}

}  // namespace gx::transform
