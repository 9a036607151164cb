// While, Scan and Case. What these rules leave unused, `remove_dead_code` takes away.

#include "optimize/control.h"

#include <unordered_map>

#include "ir/build.h"
#include "optimize/rewrite.h"
#include "optimize/rules/match.h"
#include "optimize/rules/rule.h"

namespace gx::optimize {
namespace {

using namespace ir;

Values known_branch(const Case& op, const Node& node) {
  const int64_t last = std::ssize(op.branches) - 1;
  const std::optional<int64_t> index = last == 0 ? 0 : uniform_integer(node.operands[0]);
  if (!index) return {};
  const Region& branch = op.branches[*index >= 0 && *index < last ? *index : last];
  return emit_call(*branch, {node.operands.begin() + 1, node.operands.end()});
}

Values loop_without_steps(const Node& node) {
  const auto* scan = node.op.as<Scan>();
  const auto* loop = node.op.as<While>();
  if (!(scan != nullptr && scan->length == 0) &&
      !(loop != nullptr && is_uniform(loop->condition->results()[0], 0))) {
    return {};
  }
  Values results;
  for (const auto& [value, role] : Control(node.op, node.operands).inputs) {
    if (role == Role::carry) results.push_back(value);
  }
  while (results.size() < node.types.size()) results.push_back(zeros(node.types[results.size()]));
  return results;
}

Values scan_of_one_step(const Scan& op, const Node& node) {
  if (op.length != 1) return {};
  const Values arguments = map_each(Control(op, node.operands).inputs, [](const Control::Input& x) {
    return x.role == Role::scanned ? reshape(x.value, step_type(x.value.type()).shape) : x.value;
  });
  Values results = emit_call(*op.body, arguments);
  for (size_t i = op.carries; i < results.size(); ++i) results[i] = insert_axis(results[i], 0, 1);
  return results;
}

/// A carry is invariant if the body passes it on, or sets it to the constant that it starts as.
Values invariant_carries(const Node& node) {
  if (!node.op.is<While, Scan>()) return {};
  const Graph& body = node.op.is<Scan>() ? *node.op.as<Scan>()->body : *node.op.as<While>()->body;
  Control loop(node.op, node.operands);
  const int invariants = loop.count(Role::invariant);
  const int carries = loop.count(Role::carry);
  Values results(node.types.size());
  Axes kept;
  for (int i = 0; i < std::ssize(results); ++i) {
    const auto never_changes = [&](Value start, Value next) {
      const Literal* before = uniform_literal(start);
      const Literal* after = uniform_literal(next);
      return next == body.parameters()[invariants + i] ||
             (before != nullptr && after != nullptr && *before == *after);
    };
    if (i < carries && never_changes(node.operands[invariants + i], body.results()[i])) {
      loop.inputs[invariants + i].role = Role::invariant;
      results[i] = node.operands[invariants + i];
    } else {
      kept.push_back(i);
    }
  }
  if (kept.size() == results.size()) return {};
  if (kept.empty()) return results;

  const Values rest =
      loop.emit([&](const Graph& region, const Values& parameters, bool is_condition) {
        const Values all = emit_call(region, parameters);
        return is_condition ? all : pick(all, kept);
      });
  for (size_t i = 0; i < kept.size(); ++i) results[kept[i]] = rest[i];
  return results;
}

/// Whether a region can make this input for itself, from less or from nothing.
bool can_sink(const Control::Input& input) {
  const Value x = input.value;
  const Broadcast* repeats = as_broadcast(x);
  if (input.role == Role::scanned) return repeats != nullptr && !contains(repeats->axes, 0);
  return input.role == Role::invariant &&
         ((repeats != nullptr && repeats->axes.size() < repeats->shape.size()) ||
          made_by<Iota>(x) != nullptr || (x.rank() == 0 && made_by<Constant>(x) != nullptr));
}

/// Emits in a region what `input` was made by, from the sources at `next`, which moves past them.
Value remake(const Control::Input& input, Values::const_iterator& next) {
  const Node& maker = *input.value.node;
  if (maker.operands.empty()) return emit(maker.op);
  if (input.role == Role::invariant) return emit(maker.op, *next++);
  const Axes axes = map_each(maker.op.as<Broadcast>()->axes, [](int axis) { return axis - 1; });
  return broadcast(*next++, step_type(input.value.type()).shape, axes);
}

/// Scalar constants, iotas and broadcasts move into the regions, where they take no memory and
/// other rules can see them.
Values sink_inputs(const Node& node) {
  if (!Control::matches(node.op)) return {};
  Control control(node.op, node.operands);
  if (std::ranges::none_of(control.inputs, can_sink)) return {};
  const std::vector<Control::Input> originals = std::exchange(control.inputs, {});
  for (const Control::Input& input : originals) {
    if (!can_sink(input)) {
      control.inputs.push_back(input);
    } else if (!input.value.node->operands.empty()) {
      control.inputs.push_back({source_of(input.value), Role::invariant});
    }
  }
  return control.emit([&](const Graph& region, const Values& parameters, bool /*is_condition*/) {
    auto next = parameters.begin();
    return emit_call(region, map_each(originals, [&](const Control::Input& input) {
                       return can_sink(input) ? remake(input, next) : *next++;
                     }));
  });
}

Values merge_equal_inputs(const Node& node) {
  if (!Control::matches(node.op)) return {};
  Control control(node.op, node.operands);
  std::unordered_map<Value, int> invariants;
  std::unordered_map<Value, int> scanned;
  Axes sources;
  for (const Control::Input& input : std::exchange(control.inputs, {})) {
    const int fresh = static_cast<int>(control.inputs.size());
    auto& seen = input.role == Role::scanned ? scanned : invariants;
    sources.push_back(
        input.role == Role::carry ? fresh : seen.try_emplace(input.value, fresh).first->second);
    if (sources.back() == fresh) control.inputs.push_back(input);
  }
  if (control.inputs.size() == sources.size()) return {};
  return control.emit([&](const Graph& region, const Values& parameters, bool /*is_condition*/) {
    return emit_call(region, pick(parameters, sources));
  });
}

/// A step that is a Broadcast is stacked as its source.
Value stored_part(Value step) {
  const Broadcast* repeats = as_broadcast(step);
  return repeats != nullptr && repeats->axes.size() < repeats->shape.size() ? source_of(step)
                                                                            : step;
}

/// Stacks only what the steps make anew: no input, no constant, no repetition, and nothing twice.
Values shrink_stacks(const Scan& op, const Node& node) {
  const Graph& body = *op.body;
  const Control scan(op, node.operands);
  std::unordered_map<Value, Control::Input> known;
  for (size_t i = 0; i < scan.inputs.size(); ++i) {
    if (scan.inputs[i].role != Role::carry) known.emplace(body.parameters()[i], scan.inputs[i]);
  }
  Values kept(body.results().begin(), body.results().begin() + op.carries);
  std::unordered_map<Value, size_t> stack_of;
  const auto steps = std::span(body.results()).subspan(op.carries);
  for (const Value part : map_each(steps, stored_part)) {
    if (known.contains(part) || made_by<Constant>(part) != nullptr) continue;
    if (stack_of.try_emplace(part, kept.size()).second) kept.push_back(part);
  }
  if (kept == body.results()) return {};

  const auto emit_kept = [&](const Graph& /*region*/, const Values& parameters, bool) {
    return emit_call(body, parameters, kept);
  };
  const Values made = kept.empty() ? Values() : scan.emit(emit_kept);
  const auto stack = [&](Value part) {
    if (stack_of.contains(part)) return made[stack_of.at(part)];
    if (!known.contains(part)) return insert_axis(emit(part.node->op), 0, op.length);
    const auto [value, role] = known.at(part);
    return role == Role::scanned ? value : insert_axis(value, 0, op.length);
  };
  Values results(made.begin(), made.begin() + op.carries);
  for (const Value step : steps) {
    const Value part = stored_part(step);
    Axes axes = {0};
    for (const int axis : part == step ? axis_range(0, step.rank()) : as_broadcast(step)->axes) {
      axes.push_back(axis + 1);
    }
    results.push_back(broadcast(stack(part), node.types[results.size()].shape, axes));
  }
  return results;
}

}  // namespace

std::vector<Rule> control_rules() {
  return {
      {"known-branch", known_branch},         {"loop-without-steps", loop_without_steps},
      {"scan-of-one-step", scan_of_one_step}, {"invariant-carries", invariant_carries},
      {"sink-inputs", sink_inputs},           {"merge-equal-inputs", merge_equal_inputs},
      {"shrink-stacks", shrink_stacks},
  };
}

}  // namespace gx::optimize
