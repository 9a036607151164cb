#include "transform/partial_eval.h"

#include "ir/build.h"
#include "transform/call_rule.h"
#include "transform/graphs.h"
#include "transform/jvp.h"
#include "transform/residuals.h"

// A graph is first rewritten so that each op is wholly known or wholly unknown, which cuts loops,
// branches and calls in two. The halves are then extracted from it.
namespace gx::transform {
namespace {

using ir::Value;
using ir::Values;

struct Partial {
  Value value;
  bool is_unknown = false;
};
using Partials = std::vector<Partial>;

Partials flag(const Values& values, const Mask& unknown) {
  Partials partials;
  for (size_t i = 0; i < values.size(); ++i) partials.push_back({values[i], unknown[i]});
  return partials;
}

Partials merge(const Mask& unknown, const Values& unknown_values, const Values& known_values) {
  return flag(spread<Value>(unknown, unknown_values, known_values), unknown);
}

/// A loop body's carries, which are gone after their step unless they are saved.
struct Carries {
  int first_parameter = 0;
  int count = 0;
};

const Split& split_graph(const ir::Region& graph, const Mask& unknown, const Mask& required,
                         Carries carries);

ir::Region without_residuals(const Split& split) {
  const ir::Graph& known = *split.known;
  return extract(known, known.parameters(), take(known.results(), split.known_count()));
}

Values residuals_of(const Split& split) {
  return drop(split.known->results(), split.known_count());
}

/// The known half of a scan, and where its unknown half finds each residual.
struct KnownScan {
  Values results;
  Values residuals;
  Mask is_invariant;
};

KnownScan emit_known_scan(const ir::Scan& scan, const Split& split, const Loop<Value>& operands) {
  const ir::Graph& body = *split.known;
  const Values invariants = take(body.parameters(), operands.invariants.size());
  const Values steps = drop(body.parameters(), invariants.size() + operands.carries.size());
  const Values residuals = residuals_of(split);
  Mask varies(invariants.size(), false);
  varies.resize(body.parameters().size(), true);
  const Mask is_invariant = inverse(dependents(body, varies)[residuals]);

  // Only what is not stacked already, as an operand or a result, gets a stack of its own.
  ir::ValueMap<bool> is_stacked(body);
  Values outputs = take(body.results(), split.known_count());
  for (const Value value : join(steps, drop(outputs, operands.carries.size()))) {
    is_stacked[value] = true;
  }
  const Values varying = filter(residuals, inverse(is_invariant));
  append(outputs, filter(varying, inverse(is_stacked[varying])));
  const Values results = emit_scan(scan.length, scan.reverse, operands, [&](const Loop<Value>& in) {
    return ir::emit_inline(*extract(body, body.parameters(), outputs), in.all());
  });

  ir::ValueMap<Value> stacks(body);
  stacks.set(drop(outputs, operands.carries.size()), drop(results, operands.carries.size()));
  stacks.set(steps, operands.steps);
  const Values hoisted = ir::emit_inline(
      *extract(body, invariants, filter(residuals, is_invariant)), operands.invariants);
  return {take(results, split.known_count()), spread<Value>(is_invariant, hoisted, stacks[varying]),
          is_invariant};
}

Partials separate(const ir::Scan& scan, const Values& operands, const Mask& unknown_operands) {
  Loop<bool> unknown = by_role(scan, unknown_operands);
  const auto split_body = [&](const Mask& carries) -> const Split& {
    return split_graph(scan.body, join(unknown.invariants, carries, unknown.steps), carries,
                       {scan.invariants, scan.carries});
  };
  unknown.carries = fixed_point(
      unknown.carries, [&](const Mask& carries) { return split_body(carries).unknown_results; });
  const Split& split = split_body(unknown.carries);

  const Loop<Value> inputs = by_role(scan, operands);
  const KnownScan known =
      emit_known_scan(scan, split, filter(inputs, by_role(scan, inverse(unknown.all()))));
  Loop<Value> later = filter(inputs, unknown);
  const size_t invariants = later.invariants.size();
  const size_t steps = later.steps.size();
  append(later.invariants, filter(known.residuals, known.is_invariant));
  append(later.steps, filter(known.residuals, inverse(known.is_invariant)));
  const Values results = emit_scan(scan.length, scan.reverse, later, [&](const Loop<Value>& in) {
    const Values residuals =
        spread<Value>(known.is_invariant, drop(in.invariants, invariants), drop(in.steps, steps));
    return ir::emit_inline(*split.unknown, join(residuals, take(in.invariants, invariants),
                                                in.carries, take(in.steps, steps)));
  });
  return merge(split.unknown_results, results, known.results);
}

/// Nothing bounds the residuals of a While, so its unknown half runs the whole loop again.
Partials separate(const ir::While& loop, const Values& operands, const Mask& unknown_operands) {
  const Mask invariants = take(unknown_operands, loop.invariants);
  const Mask state = fixed_point(drop(unknown_operands, loop.invariants), [&](const Mask& mask) {
    return partial_eval(loop.body, join(invariants, mask), mask).unknown_results;
  });
  const Mask unknown = join(invariants, state);
  const Split& condition = partial_eval(loop.condition, unknown);
  const Values whole = ir::emit_all(loop, operands);
  if (condition.unknown_results[0]) return flag(whole, Mask(whole.size(), true));

  const ir::While known{without_residuals(condition),
                        without_residuals(partial_eval(loop.body, unknown, state)),
                        count(inverse(invariants))};
  return merge(state, filter(whole, state),
               ir::emit_all(known, filter(operands, inverse(unknown))));
}

/// The known Case has a result for every residual that some branch computes. The others give zeros.
Partials separate(const ir::Case& choice, const Values& operands, const Mask& unknown_operands) {
  const Mask unknown = drop(unknown_operands, 1);
  Mask unknown_results;
  for (const ir::Region& branch : choice.branches) {
    unknown_results = either(unknown_results, partial_eval(branch, unknown).unknown_results);
  }
  const auto splits = map_each(choice.branches, [&](const ir::Region& branch) {
    return partial_eval(branch, unknown, unknown_results);
  });
  const int known_count = splits[0].known_count();

  Values slots;
  std::vector<const Split*> slot_owners;
  for (const Split& split : splits) {
    for (const Value residual : residuals_of(split)) {
      if (residual.node->op.is<ir::Parameter>()) continue;
      slots.push_back(residual);
      slot_owners.push_back(&split);
    }
  }
  const auto slots_of = [&](const Split& split) {
    return map_each(slot_owners, [&](const Split* owner) { return owner == &split; });
  };

  const Values known_inputs = filter(drop(operands, 1), inverse(unknown));
  const ir::Case known{map_each(splits, [&](const Split& split) {
    return ir::build(ir::types_of(known_inputs), [&](const Values& in) {
      ir::ValueMap<Value> values(*split.known);
      values.set(split.known->results(), ir::emit_inline(*split.known, in));
      const Values zeros =
          map_each(ir::types_of(filter(slots, inverse(slots_of(split)))), ir::zeros);
      return join(values[take(split.known->results(), known_count)],
                  spread<Value>(slots_of(split), values[filter(slots, slots_of(split))], zeros));
    });
  })};
  const Values known_results = ir::emit_all(known, join(take(operands, 1), known_inputs));

  const Values inputs =
      join(drop(known_results, known_count), known_inputs, filter(drop(operands, 1), unknown));
  const ir::Case later{map_each(splits, [&](const Split& split) {
    return ir::build(ir::types_of(inputs), [&](const Values& in) {
      ir::ValueMap<Value> values(*split.known);
      values.set(filter(slots, slots_of(split)), filter(take(in, slots.size()), slots_of(split)));
      values.set(split.known->parameters(), take(drop(in, slots.size()), known_inputs.size()));
      return ir::emit_inline(*split.unknown, join(values[residuals_of(split)],
                                                  drop(in, slots.size() + known_inputs.size())));
    });
  })};
  return merge(unknown_results, ir::emit_all(later, join(take(operands, 1), inputs)),
               take(known_results, known_count));
}

/// A checkpoint's unknown half starts again from the operands.
Partials separate_checkpoint(const ir::Call& call, const Values& operands, const Mask& unknown) {
  const Split& split = partial_eval(call.body, unknown);
  const auto& [known, later] = call.body->memo().get(key_of(unknown), [&] {
    const ir::Graph& body = *call.body;
    return std::pair(
        without_residuals(split),
        extract(body, body.parameters(), filter(body.results(), split.unknown_results)));
  });
  const Values known_results =
      ir::emit_all(ir::Call{known, call.rule}, filter(operands, inverse(unknown)));
  return merge(split.unknown_results, ir::emit_all(ir::Call{later, call.rule}, operands),
               known_results);
}

/// A custom derivative that is applied to tangents is linear, so its body can stand for it.
Partials separate(const ir::Call& call, const Values& operands, const Mask& unknown) {
  if (rule_of<Checkpoint>(call) != nullptr) return separate_checkpoint(call, operands, unknown);
  const Split& split = partial_eval(call.body, unknown);
  const Values known = emit_call(split.known, filter(operands, inverse(unknown)));
  const Values inputs = join(drop(known, split.known_count()), filter(operands, unknown));
  return merge(split.unknown_results, emit_call(split.unknown, inputs),
               take(known, split.known_count()));
}

Partials separate_node(const ir::Node& node, const Partials& inputs) {
  const Values operands = map_each(inputs, &Partial::value);
  const Mask unknown = map_each(inputs, &Partial::is_unknown);
  if (any(unknown)) {
    if (const auto* scan = node.op.as<ir::Scan>()) return separate(*scan, operands, unknown);
    if (const auto* loop = node.op.as<ir::While>()) return separate(*loop, operands, unknown);
    if (const auto* choice = node.op.as<ir::Case>(); choice != nullptr && !unknown[0]) {
      return separate(*choice, operands, unknown);
    }
    const auto* call = node.op.as<ir::Call>();
    if (call != nullptr && rule_of<CustomTranspose>(*call) == nullptr) {
      return separate(*call, operands, unknown);
    }
  }
  return flag(ir::emit_all(node.op, operands), Mask(node.types.size(), any(unknown)));
}

const Split& split_graph(const ir::Region& graph, const Mask& unknown, const Mask& required,
                         Carries carries) {
  const Extents key =
      join(Extents{carries.first_parameter, carries.count}, key_of(unknown, required));
  return graph->memo().get(key, [&] {
    ir::Builder builder;
    const Values parameters = builder.parameters(ir::types_of(graph->parameters()));
    const Partials partials = ir::interpret(*graph, flag(parameters, unknown), separate_node);
    const Values results = map_each(partials, &Partial::value);
    const ir::Region separated = builder.finish(results);

    const Mask unknown_results = either(map_each(partials, &Partial::is_unknown), required);
    const Values later = filter(results, unknown_results);
    const Values free =
        join(take(parameters, carries.first_parameter),
             drop(parameters, carries.first_parameter + carries.count),
             filter(drop(results, carries.count), drop(inverse(unknown_results), carries.count)));
    const Values residuals =
        choose_residuals(*separated, dependents(*separated, unknown), later, free);
    return Split{extract(*separated, filter(parameters, inverse(unknown)),
                         join(filter(results, inverse(unknown_results)), residuals)),
                 extract(*separated, join(residuals, filter(parameters, unknown)), later),
                 unknown_results};
  });
}

/// Which of the interleaved values are tangents.
Mask tangent_places(const Mask& active) {
  Mask places;
  for (const bool has_tangent : active) {
    places.push_back(false);
    if (has_tangent) places.push_back(true);
  }
  return places;
}

}  // namespace

const Split& partial_eval(const ir::Region& graph, const Mask& unknown, const Mask& required) {
  return split_graph(graph, unknown, required, {});
}

const Linearized& linearize(const ir::Region& graph, const Mask& active) {
  return graph->memo().get(key_of(active), [&] {
    const Jvp& both = jvp(graph, active);
    const Mask tangents = tangent_places(both.active);
    const Split& split = partial_eval(both.graph, tangent_places(active), tangents);
    require(split.unknown_results == tangents, "custom_jvp",
            "a rule's primal result depends on the tangents");
    return Linearized{split.known, split.unknown, both.active};
  });
}

}  // namespace gx::transform
