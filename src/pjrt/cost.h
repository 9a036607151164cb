#pragma once

#include "ir/graph.h"

namespace gx::pjrt {

/// The work that a graph asks for, before fusion. A loop whose length depends on data counts as one
/// step, and a choice as its dearest branch.
struct Cost {
  double flops = 0;
  double transcendentals = 0;
  double bytes = 0;
  bool has_loops = false;

  /// The order of magnitude of the time that one core takes.
  double seconds() const { return (flops / 8 + transcendentals * 4 + bytes) / 4e10; }
};

Cost estimate_cost(const ir::Graph& graph);

}  // namespace gx::pjrt
