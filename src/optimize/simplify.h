#pragma once

#include <span>

#include "ir/graph.h"
#include "optimize/rules/rule.h"

namespace gx::optimize {

/// Every rule, in the order in which they are tried.
std::span<const Rule> all_rules();

/// Applies the rules until none fits, merges equal nodes and removes dead code.
ir::Region simplify(const ir::Region& graph);
ir::Region simplify_with(const ir::Region& graph, std::span<const Rule> rules);

}  // namespace gx::optimize
