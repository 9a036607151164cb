#include "transform/call_rule.h"

#include "ir/build.h"
#include "transform/graphs.h"
#include "transform/jvp.h"

namespace gx::transform {
namespace {

using ir::Values;

Duals apply_rule(const ir::Graph& rule, const Types& results, int closed, const Duals& operands) {
  Values arguments = primals(operands);
  for (const auto& [primal, tangent] : drop(operands, closed)) {
    if (is_inexact(primal.dtype())) arguments.push_back(or_zeros(tangent, primal.type()));
  }
  const Values outputs = ir::emit_inline(rule, arguments);
  return pair_up(take(outputs, results.size()),
                 spread<ir::Tangent>(inexact(results), drop(outputs, results.size())));
}

Duals custom_derivative(const ir::Region& body, int closed, const ir::Graph& rule,
                        const Duals& operands) {
  ir::Tangents through_body = take(tangents(operands), closed);
  through_body.resize(operands.size());
  const auto differentiate_body = [&] {
    return emit_jvp(*body, pair_up(primals(operands), through_body));
  };
  if (!any(nonzero(drop(tangents(operands), closed)))) return differentiate_body();

  Duals results = apply_rule(rule, ir::types_of(body->results()), closed, operands);
  if (!any(nonzero(through_body))) return results;
  const Duals more = differentiate_body();
  for (size_t i = 0; i < results.size(); ++i) {
    if (more[i].tangent) results[i].tangent = *results[i].tangent + *more[i].tangent;
  }
  return results;
}

}  // namespace

ir::Call custom_jvp(const ir::Region& body, int closed, const ir::Region& rule) {
  const auto differentiate = [=](const Mask& active) {
    return ir::build(interleave(ir::types_of(body->parameters()), active), [&](const Values& in) {
      return interleave(custom_derivative(body, closed, *rule, deinterleave(in, active)),
                        inexact(ir::types_of(body->results())));
    });
  };
  return call_with(body, CustomDerivative{differentiate});
}

ir::Call custom_vjp(const ir::Region& body, int closed, const ir::Region& forward,
                    const ir::Region& backward) {
  const Types operands = ir::types_of(body->parameters());
  const Types arguments = drop(operands, closed);
  const Types results = ir::types_of(body->results());
  const Types parameters = join(operands, filter(arguments, inexact(arguments)));

  const ir::Region rule = ir::build(parameters, [&](const Values& in) {
    const Values outputs = ir::emit_inline(*forward, take(in, operands.size()));
    const Values residuals = join(take(in, closed), drop(outputs, results.size()));
    const Values inputs = join(residuals, drop(in, operands.size()));
    const ir::Region zeros = ir::build(ir::types_of(inputs), [&](const Values&) {
      return map_each(filter(results, inexact(results)), ir::zeros);
    });
    const CustomTranspose transpose{static_cast<int>(residuals.size()), backward};
    return join(take(outputs, results.size()), ir::emit_all(call_with(zeros, transpose), inputs));
  });
  return custom_jvp(body, closed, rule);
}

}  // namespace gx::transform
