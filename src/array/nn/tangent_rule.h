#pragma once

#include <gradix/array.h>

#include <functional>

namespace gx::api {

using Function = std::function<Array(const Array& x)>;
using TangentRule = std::function<Array(const Array& x, const Array& result, const Array& tangent)>;

/// f(x), differentiated by a rule that may use the result instead of f's intermediates.
Array with_tangent_rule(const Array& x, const Function& f, const TangentRule& rule);

}  // namespace gx::api
