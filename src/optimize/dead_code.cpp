#include "optimize/dead_code.h"

#include <map>

#include "optimize/control.h"
#include "optimize/rewrite.h"

namespace gx::optimize {
namespace {

using namespace ir;

/// What is live in one use of a graph.
struct Scope {
  Scope(const Graph& region, Scope* parent, const Node* user)
      : graph(region), outer(parent), owner(user), live(region, false), input_of(region) {
    for (int i = 0; const Value parameter : graph.parameters()) input_of[parameter] = i++;
  }

  bool is_live(const Node& node) const {
    for (int i = 0; i < std::ssize(node.types); ++i) {
      if (live[node.result(i)]) return true;
    }
    return false;
  }

  const Graph& graph;
  Scope* outer;
  /// The node of `outer` that this is a region of.
  const Node* owner;
  ValueMap<bool> live;
  ValueMap<int> input_of;

  struct Inner {
    Control control;
    int invariants;
    std::map<const Graph*, std::unique_ptr<Scope>> regions;
    std::vector<bool> is_input_live;
  };
  /// For each live While, Scan and Case, by node id.
  std::map<int, Inner> inner;
};

/// Spreads liveness backward with one work list for all depths. A carry may need another, which
/// needs another, and yet each value is visited once.
class Marker {
 public:
  void run(Scope& scope) {
    for (const Value result : scope.graph.results()) mark(scope, result);
    while (!pending_.empty()) {
      const auto [at, value] = pending_.back();
      pending_.pop_back();
      visit(*at, value);
    }
  }

 private:
  void mark(Scope& scope, Value value) {
    if (!std::exchange(scope.live[value], true)) pending_.emplace_back(&scope, value);
  }

  void visit(Scope& scope, Value value) {
    const Node& node = *value.node;
    if (node.op.is<Parameter>()) {
      if (scope.outer != nullptr) mark_input(*scope.outer, *scope.owner, scope.input_of[value]);
    } else if (node.op.is<Barrier>()) {
      mark(scope, node.operands[value.index]);
    } else if (Control::matches(node.op)) {
      mark_result(scope, node, value.index);
    } else {
      for (const Value operand : node.operands) mark(scope, operand);
    }
  }

  void mark_input(Scope& scope, const Node& node, int input) {
    Scope::Inner& inner = scope.inner.at(node.id);
    inner.is_input_live[input] = true;
    const auto [value, role] = inner.control.inputs[input];
    mark(scope, value);
    if (role == Role::carry) mark(scope, node.result(input - inner.invariants));
  }

  void mark_result(Scope& scope, const Node& node, int index) {
    if (!scope.inner.contains(node.id)) enter(scope, node);
    const Scope::Inner& inner = scope.inner.at(node.id);
    const auto* loop = node.op.as<While>();
    for (const auto& [graph, region] : inner.regions) {
      if (loop == nullptr || graph == loop->body.get()) mark(*region, graph->results()[index]);
    }
    const int input = inner.invariants + index;
    const auto& inputs = inner.control.inputs;
    if (input < std::ssize(inputs) && inputs[input].role == Role::carry) {
      mark_input(scope, node, input);
    }
  }

  void enter(Scope& scope, const Node& node) {
    const Control control(node.op, node.operands);
    Scope::Inner inner{control, control.count(Role::invariant)};
    inner.is_input_live.resize(control.inputs.size());
    for (const Region& region : node.op.regions()) {
      inner.regions[region.get()] = std::make_unique<Scope>(*region, &scope, &node);
    }
    for (const Value index : control.selector) mark(scope, index);
    if (const auto* loop = node.op.as<While>()) {
      mark(*inner.regions.at(loop->condition.get()), loop->condition->results().front());
    }
    scope.inner.emplace(node.id, std::move(inner));
  }

  std::vector<std::pair<Scope*, Value>> pending_;
};

bool has_dead_code(const Scope& scope);

/// The positions of a node's live results.
Axes live_results(const Scope& scope, const Node& node) {
  Axes positions = axis_range(0, static_cast<int>(node.types.size()));
  std::erase_if(positions, [&](int i) { return !scope.live[node.result(i)]; });
  return positions;
}

/// Whether a live node has operands, results or regions to trim.
bool has_dead_parts(const Scope& scope, const Node& node) {
  if (!node.op.is<Barrier>() && !Control::matches(node.op)) return false;
  if (live_results(scope, node).size() < node.types.size()) return true;
  if (node.op.is<Barrier>()) return false;
  const Scope::Inner& inner = scope.inner.at(node.id);
  return contains(inner.is_input_live, false) ||
         std::ranges::any_of(inner.regions,
                             [](auto& entry) { return has_dead_code(*entry.second); });
}

bool has_dead_code(const Scope& scope) {
  return std::ranges::any_of(scope.graph.nodes(), [&](const Node& node) {
    return !node.op.is<Parameter>() && (!scope.is_live(node) || has_dead_parts(scope, node));
  });
}

Values emit_live(const Scope& scope, const Values& arguments);

/// Gives the results at the positions `kept`.
Values emit_trimmed(const Scope::Inner& inner, const Values& operands, const Axes& kept) {
  Control control(inner.control.op, operands);
  Axes inputs = axis_range(0, static_cast<int>(control.inputs.size()));
  std::erase_if(inputs, [&](int i) { return !inner.is_input_live[i]; });
  control.inputs = pick(control.inputs, inputs);
  return control.emit([&](const Graph& region, const Values& parameters, bool is_condition) {
    Values arguments(region.parameters().size());
    for (size_t i = 0; i < inputs.size(); ++i) arguments[inputs[i]] = parameters[i];
    const Values results = emit_live(*inner.regions.at(&region), arguments);
    return is_condition ? results : pick(results, kept);
  });
}

/// Copies the live nodes. Dead arguments and results are null values.
Values emit_live(const Scope& scope, const Values& arguments) {
  ValueMap<Value> copies(scope.graph);
  for (const Value parameter : scope.graph.parameters()) {
    if (!scope.live[parameter]) continue;
    copies[parameter] = retype(arguments[scope.input_of[parameter]], parameter.type());
  }
  for (const Node& node : scope.graph.nodes()) {
    if (node.op.is<Parameter>() || !scope.is_live(node)) continue;
    const auto site = CallSite::replace(node.location);
    Values operands = copies[node.operands];
    if (!has_dead_parts(scope, node)) {
      const Node& copy = Builder::current().append(node.op, std::move(operands));
      for (int i = 0; i < std::ssize(node.types); ++i) copies[node.result(i)] = copy.result(i);
      continue;
    }
    const Axes kept = live_results(scope, node);
    const Values results = node.op.is<Barrier>()
                               ? emit_all(node.op, pick(operands, kept))
                               : emit_trimmed(scope.inner.at(node.id), operands, kept);
    copies.set(pick(node.results(), kept), retype(results, pick(node.types, kept)));
  }
  return copies[scope.graph.results()];
}

}  // namespace

Region remove_dead_code(const Region& graph) {
  Scope scope(*graph, nullptr, nullptr);
  Marker().run(scope);
  if (!has_dead_code(scope)) return graph;
  return build(types_of(graph->parameters()),
               [&](const Values& parameters) { return emit_live(scope, parameters); });
}

}  // namespace gx::optimize
