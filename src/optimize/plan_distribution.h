#pragma once

#include <optional>

#include "ir/graph.h"
#include "transform/mask.h"

namespace gx::optimize {

/// A carry that the body only adds to.
struct RunningSum {
  int carry;
  ir::Values terms;
};

/// A Scan in four parts, each of which stacks the values of the body that later parts need: a loop
/// of the `leading` carries, work done for all steps at once, a loop of the other carries, and work
/// done at once again.
struct Distribution {
  transform::Mask leading;
  ir::Values from_leading_loop;
  ir::Values from_head;
  ir::Values from_main_loop;
  /// What the last part makes: these sums, and the flagged ones of the scan's stacks.
  std::vector<RunningSum> sums;
  transform::Mask late_stacks;
  /// The steps that are taken together. It divides the length, and bounds the new stacks.
  int64_t chunk = 0;
};

/// The parts, if taking some work out of the steps is predicted to pay.
std::optional<Distribution> plan_distribution(const ir::Scan& scan);

}  // namespace gx::optimize
