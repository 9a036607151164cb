#pragma once

#include <functional>
#include <variant>

#include "ir/graph.h"
#include "transform/mask.h"

namespace gx::transform {

/// The backward pass saves only the call's operands, and computes the rest again.
struct Checkpoint {};

/// The user gives the derivative.
struct CustomDerivative {
  /// Given which operands have a tangent, a graph laid out as `jvp` lays out its own, in which
  /// every inexact result has one. It is made on demand, so transforming a call costs nothing for
  /// orders of derivative that nobody takes.
  std::function<ir::Region(const Mask& active)> jvp;
};

/// The call is linear in the operands after the first `residuals`, and only its transpose is known:
/// a graph from the residuals and all the results' cotangents to those operands' cotangents.
/// Its body gives zeros, which is right for the only tangents that may ever reach it.
struct CustomTranspose {
  int residuals = 0;
  ir::Region transposed;
};

}  // namespace gx::transform

struct gx::ir::CallRule {
  std::variant<transform::Checkpoint, transform::CustomDerivative, transform::CustomTranspose> kind;
};

namespace gx::transform {

template <class Rule>
const Rule* rule_of(const ir::Call& call) {
  return call.rule != nullptr ? std::get_if<Rule>(&call.rule->kind) : nullptr;
}

template <class Rule>
ir::Call call_with(ir::Region body, Rule rule) {
  return {std::move(body), std::make_shared<const ir::CallRule>(ir::CallRule{std::move(rule)})};
}

// In the following, every graph first takes `closed` values that the user's functions captured.
// The user's rule covers the other operands, the arguments; derivatives with respect to captured
// values go through `body`.

/// `rule` maps the operands and the tangents of the inexact arguments to the results and the
/// tangents of the inexact ones.
ir::Call custom_jvp(const ir::Region& body, int closed, const ir::Region& rule);

/// `forward` maps the operands to the results and some residuals. `backward` maps the captured
/// values, the residuals and the inexact results' cotangents to those of the inexact arguments.
ir::Call custom_vjp(const ir::Region& body, int closed, const ir::Region& forward,
                    const ir::Region& backward);

}  // namespace gx::transform
