#pragma once

#include <functional>

#include "ir/graph.h"
#include "transform/mask.h"

// Analyses and ways of emitting that several transformations use.
namespace gx::transform {

/// A memo's key for a pair of masks.
Extents key_of(const Mask& a, const Mask& b = {});

/// Which tangents are not known to be zero, and those tangents.
Mask nonzero(const ir::Tangents& tangents);
ir::Values present(const ir::Tangents& tangents);
ir::Value or_zeros(const ir::Tangent& tangent, const Type& type);
Mask inexact(const Types& types);

/// The values that are computed from the flagged parameters.
ir::ValueMap<bool> dependents(const ir::Graph& graph, const Mask& parameters);
/// The values that `outputs` are computed from, looking no further back than `inputs`.
ir::ValueMap<bool> sources(const ir::Graph& graph, const ir::Values& inputs,
                           const ir::Values& outputs);
/// The part of the graph that computes `outputs` from `inputs`.
ir::Region extract(const ir::Graph& graph, const ir::Values& inputs, const ir::Values& outputs);

/// Emits a Call that leaves out unused operands, and results that only repeat another value.
ir::Values emit_call(const ir::Region& body, const ir::Values& operands);

/// A loop's operands, or its body's parameters, by their role.
template <class T>
struct Loop {
  std::vector<T> invariants;
  std::vector<T> carries;
  std::vector<T> steps;

  std::vector<T> all() const { return join(invariants, carries, steps); }
};

template <class T>
Loop<T> by_role(const ir::Scan& scan, const std::vector<T>& items) {
  return {take(items, scan.invariants), take(drop(items, scan.invariants), scan.carries),
          drop(items, scan.invariants + scan.carries)};
}

template <class T>
Loop<T> filter(const Loop<T>& items, const Loop<bool>& mask) {
  return {filter(items.invariants, mask.invariants), filter(items.carries, mask.carries),
          filter(items.steps, mask.steps)};
}

/// Emits a Scan without dead code or unused operands.
ir::Values emit_scan(Extent length, bool reverse, const Loop<ir::Value>& operands,
                     const std::function<ir::Values(const Loop<ir::Value>&)>& body);

}  // namespace gx::transform
