#pragma once

#include "stablehlo/import/scope.h"

namespace gx::stablehlo {

/// The most ops that a program may have once its calls are inlined.
inline constexpr int64_t max_inlined_ops = 10'000'000;
/// How deep calls and regions may nest, together. The passes recurse as deep.
inline constexpr int max_inlined_depth = 500;

/// Throws unless `entry` keeps within both limits, which a recursive function does not.
void require_bounded(Import& import, const Function& entry);

}  // namespace gx::stablehlo
