#pragma once

#include <functional>
#include <unordered_set>

#include "lower/group.h"

// Turning stages into statements, one tile per task.
namespace gx::lower {

using Ahead = std::function<kernel::Block*(kernel::Expr)>;

/// A stage that is in no group. `ahead` is as in ContractionPlace.
void emit_alone(kernel::Block& block, const Stage& stage, const Machine& machine,
                const Ahead& ahead);

/// The stages of a group. Each buffer in `inner` is used by them alone; those that shrink to one
/// tile are taken out of the set.
void emit_group(kernel::Block& block, const std::vector<Stage>& stages, const Group& group,
                std::unordered_set<const Buffer*>& inner, const Machine& machine,
                const Ahead& ahead);

}  // namespace gx::lower
