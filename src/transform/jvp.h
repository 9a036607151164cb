#pragma once

#include "ir/graph.h"
#include "transform/mask.h"

namespace gx::transform {

/// A graph that computes values together with their tangents. Among its parameters and results,
/// each tangent directly follows its value, and those known to be zero are left out.
struct Jvp {
  ir::Region graph;
  /// Which results have a tangent.
  Mask active;
};

/// Forward-mode differentiation with respect to the `active` parameters, which must be inexact.
/// The `required` results get a tangent even if it is zero. The answer lives as long as `graph`.
const Jvp& jvp(const ir::Region& graph, const Mask& active, const Mask& required = {});

/// Throws unless a graph made by `jvp` can be run, and not merely transposed.
void require_forward_mode(const ir::Graph& graph);

struct Dual {
  ir::Value primal;
  ir::Tangent tangent;
};
using Duals = std::vector<Dual>;

/// Emits the graph's ops and their derivatives.
Duals emit_jvp(const ir::Graph& graph, const Duals& arguments);

ir::Values primals(const Duals& duals);
ir::Tangents tangents(const Duals& duals);
Duals pair_up(const ir::Values& primals, const ir::Tangents& tangents);

/// Each value, followed by its tangent if it is `active`.
ir::Values interleave(const Duals& duals, const Mask& active);
Duals deinterleave(const ir::Values& values, const Mask& active);

/// Each item, twice if it is `active`: for what a tangent shares with its value, such as its type.
template <class T>
std::vector<T> interleave(const std::vector<T>& items, const Mask& active) {
  std::vector<T> repeated;
  for (size_t i = 0; i < items.size(); ++i) {
    repeated.insert(repeated.end(), active[i] ? 2 : 1, items[i]);
  }
  return repeated;
}

}  // namespace gx::transform
