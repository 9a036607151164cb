#include "transform/transpose.h"

#include "ir/build.h"
#include "transform/call_rule.h"
#include "transform/graphs.h"
#include "transform/partial_eval.h"

// In each rule, `known` holds the operands that the op is not linear in, and has gaps for the rest.
namespace gx::transform {
namespace {

using ir::Tangent;
using ir::Tangents;
using ir::Value;
using ir::Values;

Tangents emit_transpose(const ir::Graph& graph, const Tangents& known, const Tangents& cotangents);

Mask linear_of(const Tangents& known) { return inverse(nonzero(known)); }

Values or_zeros(const Tangents& tangents, const Types& types) {
  Values values;
  for (size_t i = 0; i < types.size(); ++i) {
    values.push_back(transform::or_zeros(tangents[i], types[i]));
  }
  return values;
}

/// The loop runs the other way. It carries the carries' cotangents and sums up the invariants'.
Tangents transpose_op(const ir::Scan& scan, const Tangents& known, const Tangents& cotangents) {
  Loop<bool> linear = by_role(scan, linear_of(known));
  linear.carries.assign(scan.carries, true);
  const Mask stacked = drop(nonzero(cotangents), scan.carries);
  const auto transpose_body = [&](const Mask& carried) -> const Transposed& {
    return transpose(scan.body, linear.all(), join(carried, stacked),
                     join(Mask(scan.invariants), carried));
  };
  const Mask carried = fixed_point(take(nonzero(cotangents), scan.carries), [&](const Mask& mask) {
    return by_role(scan, transpose_body(mask).active).carries;
  });
  const Transposed& body = transpose_body(carried);
  const Loop<bool> active = by_role(scan, body.active);

  const Loop<Type> types = by_role(scan, ir::types_of(scan.body->parameters()));
  const Loop<Tangent> given = by_role(scan, known);
  const Values sums = map_each(filter(types.invariants, active.invariants), ir::zeros);
  const Values carries =
      or_zeros(filter(take(cotangents, scan.carries), carried), filter(types.carries, carried));
  const Values steps = present(given.steps);
  const Loop<Value> operands{present(given.invariants), join(sums, carries),
                             join(steps, present(drop(cotangents, scan.carries)))};
  const Values results =
      emit_scan(scan.length, !scan.reverse, operands, [&](const Loop<Value>& in) {
        Values out = ir::emit_inline(
            *body.graph, join(in.invariants, take(in.steps, steps.size()),
                              drop(in.carries, sums.size()), drop(in.steps, steps.size())));
        for (size_t i = 0; i < sums.size(); ++i) out[i] = in.carries[i] + out[i];
        return out;
      });
  return spread<Tangent>(body.active, results);
}

Tangents transpose_op(const ir::Case& choice, const Tangents& known, const Tangents& cotangents) {
  require(known[0].has_value(), "cond", "a derivative rule chooses a branch by a tangent");
  const Mask linear = drop(linear_of(known), 1);
  Mask active;
  for (const ir::Region& branch : choice.branches) {
    active = either(active, transpose(branch, linear, nonzero(cotangents)).active);
  }
  const ir::Case transposed{map_each(choice.branches, [&](const ir::Region& branch) {
    return transpose(branch, linear, nonzero(cotangents), active).graph;
  })};
  const Values results = ir::emit_all(transposed, join(present(known), present(cotangents)));
  return spread<Tangent>(join(Mask{false}, active), results);
}

/// Computes the residuals again, behind a barrier that holds them back until the cotangents exist.
const Transposed& transpose_checkpoint(const ir::Region& body, const Mask& linear,
                                       const Mask& given) {
  return body->memo().get(key_of(linear, given), [&] {
    const Split& split = partial_eval(body, linear, Mask(given.size(), true));
    const Types known = ir::types_of(split.known->parameters());
    ir::Builder builder;
    const Values parameters =
        builder.parameters(join(known, filter(ir::types_of(body->results()), given)));
    const Values held = ir::emit_all(ir::Barrier{}, parameters);
    const Values residuals = ir::emit_inline(*split.known, take(held, known.size()));
    Tangents inputs(residuals.begin(), residuals.end());
    inputs.resize(split.unknown->parameters().size());
    const Tangents outputs =
        emit_transpose(*split.unknown, inputs, spread<Tangent>(given, drop(held, known.size())));
    const Tangents results = spread<Tangent>(linear, drop(outputs, residuals.size()));
    return Transposed{builder.finish(present(results)), nonzero(results)};
  });
}

Tangents transpose_op(const ir::Call& call, const Tangents& known, const Tangents& cotangents) {
  if (const auto* custom = rule_of<CustomTranspose>(call)) {
    const Values inputs = join(present(take(known, custom->residuals)),
                               or_zeros(cotangents, ir::types_of(call.body->results())));
    return join(Tangents(custom->residuals), ir::emit_inline(*custom->transposed, inputs));
  }
  const Values inputs = join(present(known), present(cotangents));
  if (rule_of<Checkpoint>(call) != nullptr) {
    const Transposed& body = transpose_checkpoint(call.body, linear_of(known), nonzero(cotangents));
    return spread<Tangent>(body.active, ir::emit_all(ir::Call{body.graph, call.rule}, inputs));
  }
  const Transposed& body = transpose(call.body, linear_of(known), nonzero(cotangents));
  return spread<Tangent>(body.active, emit_call(body.graph, inputs));
}

Tangents transpose_node(const ir::Node& node, const Tangents& known, const Tangents& cotangents) {
  const ir::Op& op = node.op;
  require(!op.is<ir::While>(), "while_loop",
          "reverse-mode differentiation needs a fixed number of steps; use scan, fori_loop with "
          "constant bounds, or forward mode");
  if (const auto* scan = op.as<ir::Scan>()) return transpose_op(*scan, known, cotangents);
  if (const auto* choice = op.as<ir::Case>()) return transpose_op(*choice, known, cotangents);
  if (const auto* call = op.as<ir::Call>()) return transpose_op(*call, known, cotangents);
  return op.transpose(ir::types_of(node.operands), known, cotangents);
}

/// Emits the ops that are not linear where they are first needed, which keeps their results' lives
/// short.
class KnownValues {
 public:
  KnownValues(const ir::Graph& graph, const Tangents& parameters)
      : linear_(dependents(graph, linear_of(parameters))), values_(graph) {
    values_.set(graph.parameters(), parameters);
  }

  bool is_linear(Value value) const { return linear_[value]; }

  Tangent operator()(Value wanted) {
    if (linear_[wanted]) return std::nullopt;
    for (Values pending = {wanted}; !pending.empty();) {
      const ir::Node& node = *pending.back().node;
      const Values missing = filter(node.operands, inverse(nonzero(values_[node.operands])));
      if (values_[pending.back()]) {
        pending.pop_back();
      } else if (!missing.empty()) {
        append(pending, missing);
      } else {
        const auto site = CallSite::replace(node.location);
        const Values results = ir::emit_all(node.op, present(values_[node.operands]));
        values_.set(node.results(), {results.begin(), results.end()});
      }
    }
    return values_[wanted];
  }

 private:
  ir::ValueMap<bool> linear_;
  ir::ValueMap<Tangent> values_;
};

Tangents emit_transpose(const ir::Graph& graph, const Tangents& known, const Tangents& cotangents) {
  KnownValues values(graph, known);
  ir::ValueMap<Tangent> sums(graph);
  const auto accumulate = [&](const Values& targets, const Tangents& terms) {
    for (size_t i = 0; i < targets.size(); ++i) {
      if (!terms[i] || !values.is_linear(targets[i])) continue;
      Tangent& sum = sums[targets[i]];
      sum = sum ? *sum + *terms[i] : *terms[i];
    }
  };

  accumulate(graph.results(), cotangents);
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    const Tangents outputs = sums[node->results()];
    if (node->op.is<ir::Parameter>() || !any(nonzero(outputs))) continue;
    const auto site = CallSite::replace(node->location);
    accumulate(node->operands, transpose_node(*node, map_each(node->operands, values), outputs));
  }
  return sums[graph.parameters()];
}

}  // namespace

const Transposed& transpose(const ir::Region& graph, const Mask& linear, const Mask& given,
                            const Mask& required) {
  return graph->memo().get(key_of(join(linear, given), required), [&] {
    const Types types = ir::types_of(graph->parameters());
    ir::Builder builder;
    const Values known = builder.parameters(filter(types, inverse(linear)));
    const Values cotangents = builder.parameters(filter(ir::types_of(graph->results()), given));
    const Tangents results = emit_transpose(*graph, spread<Tangent>(inverse(linear), known),
                                            spread<Tangent>(given, cotangents));
    const Mask active = either(nonzero(results), required);
    return Transposed{builder.finish(or_zeros(filter(results, active), filter(types, active))),
                      active};
  });
}

}  // namespace gx::transform
