#include "optimize/simplify.h"

#include <unordered_map>

#include "optimize/dead_code.h"
#include "optimize/rewrite.h"

namespace gx::optimize {
namespace {

using namespace ir;

/// How many times a rule may rewrite what a rule made. It bounds the stack and the work per node.
constexpr int max_rewrite_depth = 40;

/// An op on operands, which both live elsewhere.
struct Application {
  const Op* op;
  const Values* operands;

  bool operator==(const Application& other) const {
    return *operands == *other.operands && *op == *other.op;
  }
};

struct ApplicationHash {
  size_t operator()(const Application& application) const {
    size_t hash = application.op->hash();
    for (const Value operand : *application.operands) {
      hash = hash_combine(hash, std::hash<Value>()(operand));
    }
    return hash;
  }
};

/// Copies a graph in order and simplifies each node as it arrives. So a rule always sees operands
/// that are as simple as they get, and one walk reaches the fixed point.
class Simplifier {
 public:
  Simplifier(std::span<const Rule> rules, const RegionPass& simplify_region)
      : rules_(rules), simplify_region_(simplify_region) {}

  /// The nodes that were replaced stay behind as dead code.
  Region run(const Region& graph) {
    known_.reserve(graph->nodes().size());
    Values parameters = builder_.parameters(types_of(graph->parameters()));
    for (Value& parameter : parameters) parameter = rewrite(*parameter.node, 0).front();
    Values results = interpret(*graph, parameters, [&](const Node& node, Values operands) {
      return add(node.op, std::move(operands), 0);
    });
    const Region copy = builder_.finish(std::move(results));
    return changed_ ? copy : graph;
  }

 private:
  Values add(Op op, Values operands, int depth) {
    if (const std::vector<Region> regions = op.regions();
        map_each(regions, simplify_region_) != regions) {
      op = op.map_regions(simplify_region_);
      changed_ = true;
    }
    if (const auto found = known_.find({&op, &operands}); found != known_.end()) {
      changed_ = true;
      return found->second;
    }
    const Node& node = builder_.append(std::move(op), std::move(operands));
    Values results = rewrite(node, depth);
    known_.emplace(Application{&node.op, &node.operands}, results);
    return results;
  }

  Values rewrite(const Node& node, int depth) {
    if (depth == max_rewrite_depth) return node.results();
    const int first_draft = node_count();
    for (const Rule& rule : rules_) {
      Values replacement = rule.apply(node);
      if (replacement.empty()) continue;
      changed_ = true;
      return add_drafts(first_draft, retype(std::move(replacement), node.types), depth + 1);
    }
    return node.results();
  }

  /// Simplifies in turn the nodes that a rule has just emitted, and maps `results` through them.
  Values add_drafts(int first, Values results, int depth) {
    std::vector<Values> finals;
    const auto finalize = [&](Values values) {
      for (Value& value : values) {
        if (value.node->id >= first) value = finals[value.node->id - first][value.index];
      }
      return values;
    };
    for (int id = first, end = node_count(); id < end; ++id) {
      const Node& draft = builder_.graph().nodes()[id];
      const auto site = CallSite::replace(draft.location);
      finals.push_back(add(draft.op, finalize(draft.operands), depth));
    }
    return finalize(std::move(results));
  }

  int node_count() const { return static_cast<int>(builder_.graph().nodes().size()); }

  std::span<const Rule> rules_;
  const RegionPass& simplify_region_;
  Builder builder_;
  std::unordered_map<Application, Values, ApplicationHash> known_;
  bool changed_ = false;
};

}  // namespace

std::span<const Rule> all_rules() {
  static const std::vector<Rule> rules = [] {
    std::vector<Rule> all;
    // Control comes first, since `empty-results` keeps a loop that has other results as it is.
    for (const auto family : {control_rules, loop_rules, constant_rules, elementwise_rules,
                              shape_rules, slice_rules, reduction_rules}) {
      append(all, family());
    }
    return all;
  }();
  return rules;
}

Region simplify_with(const Region& graph, std::span<const Rule> rules) {
  return apply_recursively(graph, [&](const Region& region, const RegionPass& recurse) {
    return remove_dead_code(Simplifier(rules, recurse).run(region));
  });
}

Region simplify(const Region& graph) { return simplify_with(graph, all_rules()); }

}  // namespace gx::optimize
