#include "array/nn/tangent_rule.h"

#include <gradix/custom_derivatives.h>

namespace gx::api {

Array with_tangent_rule(const Array& x, const Function& f, const TangentRule& rule) {
  // The flat form keeps the user's line for the ops and errors of `f`.
  const auto value = [&](const Arrays& in) { return Arrays{f(in[0])}; };
  const auto value_and_tangent = [&](const Arrays& in) {
    const Array result = with_tangent_rule(in[0], f, rule);
    return Arrays{result, rule(in[0], result, in[1])};
  };
  return detail::flat_custom_jvp(value, value_and_tangent, {x})[0];
}

}  // namespace gx::api
