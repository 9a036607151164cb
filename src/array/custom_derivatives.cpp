#include <gradix/custom_derivatives.h>

#include <array>

#include "array/bind.h"
#include "array/rule_depth.h"
#include "array/staging.h"
#include "transform/call_rule.h"
#include "transform/graphs.h"

namespace gx::detail {
namespace {

using transform::drop;
using transform::filter;
using transform::join;
using transform::take;

transform::Mask inexact(const Abstracts& values) {
  return transform::inexact(map_each(values, &Abstract::type));
}

/// One tangent for each of `values`, from those of the inexact ones.
Arrays with_integer_zeros(const Arrays& tangents, const Abstracts& values) {
  const Arrays zeros = map_each(filter(values, transform::inverse(inexact(values))),
                                [](const Abstract& value) { return zeros_of(value.type); });
  return transform::spread<Array>(inexact(values), tangents, zeros);
}

Arrays conform_all(Arrays given, const Abstracts& values, std::string_view op,
                   std::string_view what) {
  for (size_t i = 0; i < given.size(); ++i) given[i] = conform(given[i], values[i].type, op, what);
  return given;
}

/// The tangents of the inexact `values`, from one for each.
Arrays conform_tangents(const Arrays& given, const Abstracts& values, std::string_view op,
                        std::string_view what) {
  require(given.size() == values.size(), op, "the rule must give {} arrays as {}, not {}",
          values.size(), what, given.size());
  return conform_all(filter(given, inexact(values)), filter(values, inexact(values)), op, what);
}

/// `make_call(body)` traces the rules and gives the op and all that it captures.
template <class MakeCall>
Arrays call_custom(std::string_view op, const FlatFunction& f, const Arrays& arguments,
                   const MakeCall& make_call) {
  if (!Trace::is_any_active()) return f(arguments);
  Trace::handler(arguments, op);
  const Staged body = stage(op, f, abstracts_of(arguments));
  if (RuleDepth::orders_needed() <= 0) {
    ++RuleDepth::omissions;
    const transform::CustomDerivative missing{[op](const transform::Mask&) -> ir::Region {
      fail(op, "the rule was not traced to this order; call vjp inside the outer derivatives");
    }};
    return bind_like(transform::call_with(body.graph, missing), join(arguments, body.captures),
                     body.results);
  }
  const auto [call, captures] = [&] {
    const RuleDepth deeper;
    return make_call(body);
  }();
  return bind_like(call, join(captures, arguments), body.results);
}

}  // namespace

Arrays flat_checkpoint(const FlatFunction& f, const Arrays& arguments) {
  if (!Trace::is_any_active()) return f(arguments);
  Trace::handler(arguments, "checkpoint");
  const Staged body = stage("checkpoint", f, abstracts_of(arguments));
  return bind_like(transform::call_with(body.graph, transform::Checkpoint{}),
                   join(arguments, body.captures), body.results);
}

Arrays flat_custom_jvp(const FlatFunction& f, const FlatFunction& rule, const Arrays& arguments) {
  constexpr std::string_view op = "custom_jvp";
  return call_custom(op, f, arguments, [&](const Staged& body) {
    const Abstracts inputs = abstracts_of(arguments);
    const size_t count = body.results.size();
    const auto checked = [&](const Arrays& in) {
      const Arrays out =
          rule(join(take(in, inputs.size()), with_integer_zeros(drop(in, inputs.size()), inputs)));
      return join(conform_all(take(out, count), body.results, op, "the rule's result"),
                  conform_tangents(drop(out, count), body.results, op, "the rule's tangent"));
    };
    std::array staged = {body, stage(op, checked, join(inputs, filter(inputs, inexact(inputs))))};
    const Arrays captures = share_captures(staged);
    const int closed = static_cast<int>(captures.size());
    return std::pair(transform::custom_jvp(staged[0].graph, closed, staged[1].graph), captures);
  });
}

Arrays flat_custom_vjp(const FlatFunction& f, const FlatFunction& forward,
                       const FlatFunction& backward, const Arrays& arguments) {
  constexpr std::string_view op = "custom_vjp";
  return call_custom(op, f, arguments, [&](const Staged& body) {
    const Abstracts inputs = abstracts_of(arguments);
    const Abstracts& results = body.results;
    const auto checked_forward = [&](const Arrays& in) {
      const Arrays out = forward(in);
      return join(conform_all(take(out, results.size()), results, op, "the forward rule's result"),
                  drop(out, results.size()));
    };
    std::array<Staged, 3> staged = {body, stage(op, checked_forward, inputs)};

    const Abstracts residuals = drop(staged[1].results, results.size());
    const auto checked_backward = [&](const Arrays& in) {
      const Arrays cotangents = with_integer_zeros(drop(in, residuals.size()), results);
      return conform_tangents(backward(join(take(in, residuals.size()), cotangents)), inputs, op,
                              "the arguments' cotangent");
    };
    staged[2] = stage(op, checked_backward, join(residuals, filter(results, inexact(results))));
    const Arrays captures = share_captures(staged);
    const int closed = static_cast<int>(captures.size());
    return std::pair(
        transform::custom_vjp(staged[0].graph, closed, staged[1].graph, staged[2].graph), captures);
  });
}

}  // namespace gx::detail
