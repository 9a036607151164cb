#pragma once

#include "base/hardware.h"
#include "optimize/parallel_axes.h"

namespace gx::optimize {

/// Nodes that work on a batch with no need of the whole of it, and the others that they wait for.
struct Round {
  std::vector<const ir::Node*> before;
  std::vector<const ir::Node*> inside;
  /// Whether the nodes inside are to run part by part.
  bool is_split = false;
};

struct Split {
  ParallelAxes::Family family;
  int64_t batch;
  /// The examples in a part. If the axes allow sums, it divides the batch.
  int64_t extent;
  /// All the nodes of the graph.
  std::vector<Round> rounds;
};

inline bool is_recurrence(const ir::Op& op) {
  return op.is<ir::While>() || (op.is<ir::Scan>() && op.as<ir::Scan>()->carries > 0);
}

/// Whether the graph has what a split could help: a loop, or many ops too small to be shared.
bool may_split(const ir::Graph& graph, const Hardware& hardware);

std::optional<Split> plan_split(const ir::Graph& graph, const ParallelAxes& axes,
                                ParallelAxes::Sums sums, const Hardware& hardware);

}  // namespace gx::optimize
