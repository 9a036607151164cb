#include "optimize/recompute_residuals.h"

#include <unordered_map>

#include "ir/build.h"
#include "optimize/control.h"
#include "optimize/rewrite.h"
#include "optimize/rules/match.h"
#include "optimize/simplify.h"

namespace gx::optimize {
namespace {

using namespace ir;

/// Smaller stacks stay in cache, and their steps may be waiting on every instruction.
constexpr int64_t least_stack_bytes = 64 << 10;
constexpr int most_ops = 6;

/// What a consumer can have of the steps of one producer.
class Recipes {
 public:
  Recipes(const Node& producer, const Values& scanned) {
    const Scan& scan = *producer.op.as<Scan>();
    for (const Value stack : scanned) {
      if (stack.node == &producer && stack.index >= scan.carries)
        stacks_.emplace(scan.body->results()[stack.index], stack);
    }
  }

  /// The stacks that are not needed, with the step that each holds. Each follows from earlier
  /// steps.
  std::unordered_map<Value, Value> spare() const {
    std::unordered_map<Value, Value> steps;
    for (const auto& [step, stack] : stacks_) {
      int budget = most_ops;
      if (stack.type().bytes().value_or(0) >= least_stack_bytes && can_redo(*step.node, budget))
        steps[stack] = step;
    }
    return steps;
  }

  /// Emits the op of a step anew. `read` gives the step of a stack.
  Value redo(Value step, const std::function<Value(Value stack)>& read) const {
    return emit_all(step.node->op, map_each(step.node->operands, [&](Value operand) {
                      return stacks_.contains(operand) ? read(stacks_.at(operand))
                                                       : redo(operand, read);
                    }))[0];
  }

 private:
  bool can_redo(const Node& node, int& budget) const {
    if (node.op.is<Constant>()) return node.result().rank() == 0;
    const bool is_cheap = is_elementwise(node.op) && !is_transcendental(node.op) &&
                          node.op != Op(Binary{BinaryKind::divide}) &&
                          node.op != Op(Binary{BinaryKind::remainder});
    if (!(is_cheap && --budget >= 0) && !node.op.is<Broadcast, Reshape>()) return false;
    const bool adds =
        node.op == Op(Binary{BinaryKind::add}) || node.op == Op(Binary{BinaryKind::subtract});
    return std::ranges::all_of(node.operands, [&](Value operand) {
      // Whether a product fuses with its sum depends on its other uses, which differ between loops.
      const bool may_fuse = adds && operand.node->op == Op(Binary{BinaryKind::multiply});
      return !may_fuse && (stacks_.contains(operand) || can_redo(*operand.node, budget));
    });
  }

  /// By the value of the producer's body that each holds.
  std::unordered_map<Value, Value> stacks_;
};

Values scanned_by(const Scan& scan, const Values& operands) {
  return {operands.begin() + scan.invariants + scan.carries, operands.end()};
}

/// The scan that made the last of the stacks that another takes.
const Node* producer_of(const Values& scanned) {
  const auto last = std::find_if(scanned.rbegin(), scanned.rend(), made_by<Scan>);
  return last != scanned.rend() ? last->node : nullptr;
}

bool takes_spare_stacks(const Node& node) {
  const auto* scan = node.op.as<Scan>();
  if (scan == nullptr) return false;
  const Values scanned = scanned_by(*scan, node.operands);
  const Node* producer = producer_of(scanned);
  return producer != nullptr && !any_node(*producer->op.as<Scan>()->body, has_run_time_size) &&
         !Recipes(*producer, scanned).spare().empty();
}

/// The stacks that it no longer reads are left for `simplify` to drop.
Values recompute(const Op& op, const Values& operands) {
  const Values scanned = scanned_by(*op.as<Scan>(), operands);
  const Recipes recipes(*producer_of(scanned), scanned);
  const std::unordered_map<Value, Value> spare = recipes.spare();
  const size_t first = operands.size() - scanned.size();
  return Control(op, operands).emit([&](const Graph& body, const Values& parameters, bool) {
    const std::function<Value(Value)> read = [&](Value stack) {
      return spare.contains(stack) ? recipes.redo(spare.at(stack), read)
                                   : parameters[first + position(scanned, stack)];
    };
    Values arguments = parameters;
    for (size_t i = 0; i < scanned.size(); ++i) arguments[first + i] = read(scanned[i]);
    return emit_call(body, arguments);
  });
}

}  // namespace

Region recompute_residuals(const Region& graph) {
  const Region result = replace_ops(graph, takes_spare_stacks, recompute);
  return result == graph ? graph : simplify(result);
}

}  // namespace gx::optimize
