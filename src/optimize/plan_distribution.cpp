#include "optimize/plan_distribution.h"

#include <ranges>
#include <unordered_set>
#include "optimize/rewrite.h"
#include "optimize/rules/match.h"
#include "transform/graphs.h"

namespace gx::optimize {
namespace {

using namespace ir;
using transform::Mask;
using Flags = ValueMap<bool>;

constexpr int64_t fewest_steps = 4;
/// An array of up to this many elements leaves the vector units mostly idle.
constexpr double few_elements = 32;
/// In cycles: what is worth another kernel, in each step and in all.
constexpr double least_step_gain = 8;
constexpr double least_total_gain = 4000;
/// The new stacks should stay in cache, and may not grow past the second size.
constexpr double near_bytes = 4 << 20;
constexpr double most_bytes = 32 << 20;

double size_of(Value value) { return static_cast<double>(value.type().size().value()); }
double bytes_of(Value value) { return size_of(value) * itemsize(value.dtype()); }

/// Whether the op only renames elements, and so is better repeated than stacked.
bool is_view(const Node& node) {
  return node.op.is<Broadcast, Reshape, Transpose, Reverse, Windows>();
}

bool can_take_at_once(const Node& node) {
  return is_elementwise(node.op) || is_view(node) ||
         node.op.is<Constant, Iota, Bitcast, Slice, Pad, Concatenate, Reduce, Dot, Gather,
                    DynamicSlice>();
}

bool is_outer_product(const Node& node) {
  return node.op == Op(Binary{BinaryKind::multiply}) &&
         std::ranges::all_of(node.operands, as_broadcast);
}

/// The cycles of writing a step of a stack, and of reading it.
double stacking_cycles(const Values& values) {
  double cycles = 0;
  for (const Value value : values) cycles += 1 + bytes_of(value) / 16;
  return cycles;
}

class Planner {
 public:
  explicit Planner(const Scan& scan)
      : scan_(scan),
        body_(*scan.body),
        parameters_(transform::by_role(scan, body_.parameters())),
        next_(transform::take(body_.results(), scan.carries)),
        varies_(dependents(transform::join(parameters_.carries, parameters_.steps))),
        uses_(body_, 0),
        early_(body_) {
    for (const Node& node : body_.nodes()) {
      for (const Value operand : node.operands) ++uses_[operand];
    }
    for (const Value result : body_.results()) ++uses_[result];
    for (const Value step : parameters_.steps) early_[step] = true;
    plan_.leading.resize(next_.size());
    plan_.late_stacks.resize(body_.results().size() - next_.size());
  }

  std::optional<Distribution> run() && {
    const bool has_head = plan_head();
    const bool has_tail = plan_tail();
    if (!has_head && !has_tail) return std::nullopt;

    double stacked = 0;
    for (const Value value :
         transform::join(plan_.from_leading_loop, plan_.from_head, plan_.from_main_loop))
      stacked += bytes_of(value);
    const double step_bytes = std::max({stacked, largest_moved_, 1.0});
    const int64_t length = scan_.length.value();
    plan_.chunk = std::clamp<int64_t>(static_cast<int64_t>(near_bytes / step_bytes), 1, length);
    while (length % plan_.chunk != 0) --plan_.chunk;
    if (plan_.chunk >= fewest_steps) return std::move(plan_);
    plan_.chunk = length;
    if (step_bytes * static_cast<double>(length) > most_bytes) return std::nullopt;
    return std::move(plan_);
  }

 private:
  Flags dependents(const Values& parameters) const {
    Flags flagged(body_);
    for (const Value parameter : parameters) flagged[parameter] = true;
    return transform::dependents(body_, flagged[body_.parameters()]);
  }

  /// The cycles that a step saves if the node is done for all steps at once.
  double gain(const Node& node) const {
    const Value result = node.result();
    if (node.op.is<Dot>()) {
      // Weights are read once, and not in every step.
      const auto fixed = std::ranges::find_if(node.operands, [&](Value x) { return !varies_[x]; });
      if (fixed != node.operands.end()) return 4 + size_of(*fixed) / 4;
    }
    if (node.operands.empty() || size_of(result) > few_elements) return 0;
    if (node.op.is<Reduce, Dot>()) return size_of(node.operands[0]) <= few_elements ? 4 : 0;
    if (!is_elementwise(node.op)) return 0;
    return (is_transcendental(node.op) ? 16 : 1) * (1 - size_of(result) / (2 * few_elements));
  }

  bool pays(double step_gain) const {
    return step_gain >= least_step_gain &&
           step_gain * static_cast<double>(scan_.length.value()) >= least_total_gain;
  }

  /// For each value, the one carry that it is made from, if it needs nothing else that varies.
  ValueMap<int> sole_carries() const {
    ValueMap<int> carry(body_, several);
    for (int i = 0; i < scan_.carries; ++i) carry[parameters_.carries[i]] = i;
    for (const Node& node : body_.nodes()) {
      if (!can_take_at_once(node)) continue;
      std::optional<int> sole;
      for (const Value operand : node.operands) {
        if (varies_[operand])
          sole = sole.value_or(carry[operand]) == carry[operand] ? carry[operand] : several;
      }
      for (const Value result : node.results()) carry[result] = sole.value_or(several);
    }
    return carry;
  }

  /// The flagged values that something unflagged uses.
  Values frontier(const Flags& inside, const Values& results) const {
    Flags wanted(body_);
    for (const Value result : results) wanted[result] = true;
    Values values;
    for (const Node& node : body_.nodes() | std::views::reverse) {
      for (const Value result : node.results()) {
        if (inside[result] && wanted[result] && varies_[result] && !is_view(node))
          values.push_back(result);
      }
      if (inside[node.result()] && !(is_view(node) && wanted[node.result()])) continue;
      for (const Value operand : node.operands) wanted[operand] = true;
    }
    return values;
  }

  /// Counters, clocks and random keys run by themselves, so what is made from them needs no loop.
  bool plan_head() {
    const ValueMap<int> sole = sole_carries();
    Flags ready = early_;
    Values leading_next;
    for (int i = 0; i < scan_.carries; ++i) {
      const Value next = next_[i];
      const bool is_plain =
          is_integer(next.dtype()) ? size_of(next) <= few_elements : next.rank() == 0;
      if (sole[next] != i || !is_plain) continue;
      ready[parameters_.carries[i]] = true;
      leading_next.push_back(next);
    }
    const Flags recurs = transform::sources(body_, {}, leading_next);
    Values gainers;
    double total = 0;
    for (const Node& node : body_.nodes()) {
      const auto is_ready = [&](Value x) { return ready[x] || !varies_[x]; };
      if (!can_take_at_once(node) || !varies_[node.result()] ||
          !std::ranges::all_of(node.operands, is_ready))
        continue;
      for (const Value result : node.results()) ready[result] = true;
      if (recurs[node.result()] || gain(node) == 0) continue;
      total += gain(node);
      append(gainers, node.results());
    }

    const Flags needed = transform::sources(body_, {}, gainers);
    const Mask leading = needed[parameters_.carries];
    const Values others = transform::join(transform::filter(next_, transform::inverse(leading)),
                                          transform::drop(body_.results(), next_.size()));
    const Flags in_lead = transform::sources(body_, {}, transform::filter(next_, leading));
    const Flags moved =
        transform::sources(body_, {}, transform::join(gainers, transform::filter(next_, leading)));
    const Values from_lead = frontier(in_lead, others);
    Values from_head = frontier(moved, others);
    std::erase_if(from_head, [&](Value value) { return in_lead[value] || early_[value]; });
    if (!pays(total - stacking_cycles(from_lead) - stacking_cycles(from_head))) return false;

    plan_.leading = leading;
    plan_.from_leading_loop = from_lead;
    plan_.from_head = from_head;
    for (const Value value : transform::join(from_lead, from_head)) early_[value] = true;
    for (const Node& node : body_.nodes()) {
      if (can_take_at_once(node) && moved[node.result()]) note_moved(node);
    }
    return true;
  }

  void note_moved(const Node& node) {
    if (varies_[node.result()] && !is_view(node))
      largest_moved_ = std::max(largest_moved_, bytes_of(node.result()));
  }

  std::optional<RunningSum> as_running_sum(int carry) const {
    const Value total = parameters_.carries[carry];
    if (!is_float(total.dtype()) || is_narrow(total.dtype()) || uses_[total] != 1 ||
        plan_.leading[carry])
      return std::nullopt;
    RunningSum sum{carry};
    bool found = false;
    for (Values pending = {next_[carry]}; !pending.empty();) {
      const Value value = pending.back();
      pending.pop_back();
      if (value == total) {
        found = true;
      } else if (value.node->op == Op(Binary{BinaryKind::add}) && uses_[value] == 1) {
        append(pending, value.node->operands);
      } else {
        sum.terms.push_back(value);
      }
    }
    return found && !sum.terms.empty() && !transform::any(early_[sum.terms]) ? std::optional(sum)
                                                                             : std::nullopt;
  }

  /// What it takes to make some values after the loop.
  struct Cone {
    std::vector<const Node*> nodes;
    Values stacked;
    double gain = 0;
  };

  /// Stops at what the loop computes anyway, and at what earlier cones have claimed.
  Cone cone_of(Values pending, const Flags& in_loop) const {
    Cone cone;
    std::unordered_set<Value> seen;
    while (!pending.empty()) {
      const Value value = pending.back();
      pending.pop_back();
      if (!varies_[value] || early_[value] || !seen.insert(value).second) continue;
      const Node& node = *value.node;
      const bool is_part = node.op.is<Slice>() && early_[node.operands[0]];
      if (!can_take_at_once(node) || (in_loop[value] && !is_view(node) && !is_part)) {
        cone.stacked.push_back(value);
        continue;
      }
      cone.nodes.push_back(&node);
      cone.gain += gain(node);
      append(pending, node.operands);
    }
    return cone;
  }

  bool plan_tail() {
    std::vector<RunningSum> sums;
    Values recurring;
    for (int i = 0; i < scan_.carries; ++i) {
      if (auto sum = as_running_sum(i)) {
        sums.push_back(std::move(*sum));
      } else if (!plan_.leading[i]) {
        recurring.push_back(next_[i]);
      }
    }
    const Flags in_loop = transform::sources(body_, {}, recurring);

    double total = 0;
    const double largest_before = largest_moved_;
    const auto claim = [&](const Values& values, double saved) {
      const Cone cone = cone_of(values, in_loop);
      const double net = cone.gain + saved - stacking_cycles(cone.stacked);
      if (net <= 0) return false;
      total += net;
      append(plan_.from_main_loop, cone.stacked);
      for (const Value value : cone.stacked) early_[value] = true;
      for (const Node* node : cone.nodes) {
        note_moved(*node);
        early_[node->result()] = true;
      }
      return true;
    };
    for (const RunningSum& sum : sums) {
      // A product whose depth takes in the steps writes the sum once, and not in each of them.
      Values factors;
      double saved = 0;
      for (Value term : sum.terms) {
        while (commutes_with_sum(*term.node)) term = source_of(term);
        const bool is_product = term.node->op.is<Dot>() || is_outer_product(*term.node);
        append(factors, is_product ? term.node->operands : Values{term});
        saved += is_product ? size_of(term) / 4 : 0;
      }
      if (claim(factors, saved)) plan_.sums.push_back(sum);
    }
    for (size_t i = 0; i < plan_.late_stacks.size(); ++i) {
      const Value step = body_.results()[next_.size() + i];
      plan_.late_stacks[i] = !in_loop[step] && claim({step}, 0);
    }
    if (pays(total)) return true;
    largest_moved_ = largest_before;
    plan_.sums = {};
    plan_.from_main_loop = {};
    plan_.late_stacks.assign(plan_.late_stacks.size(), false);
    return false;
  }

  static constexpr int several = -1;
  const Scan& scan_;
  const Graph& body_;
  transform::Loop<Value> parameters_;
  Values next_;
  Flags varies_;
  ValueMap<int> uses_;
  /// What the last part can have without another stack.
  Flags early_;
  double largest_moved_ = 0;
  Distribution plan_;
};

}  // namespace

std::optional<Distribution> plan_distribution(const Scan& scan) {
  if (scan.length.value_or(0) < fewest_steps ||
      std::ranges::any_of(scan.body->nodes(), has_run_time_size))
    return std::nullopt;
  return Planner(scan).run();
}

}  // namespace gx::optimize
