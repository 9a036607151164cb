#pragma once

#include "ir/literal.h"
#include "ir/value.h"

// Ops whose regions work on whole arrays. Their derivative and batching rules transform those
// regions, so they are part of the transformations.
namespace gx::ir {

/// Operands: `invariants` values that never change, then the state. Both regions take all of
/// them; `condition` gives a bool scalar and `body` the next state. The results are the last state.
struct While {
  static constexpr std::string_view name = "while";
  Region condition;
  Region body;
  int invariants = 0;
  bool operator==(const While&) const = default;
};

/// A counted loop. Operands: `invariants` values, `carries` values, then arrays whose first axis
/// has `length` steps. The body takes the same, with one step of each array, and gives the next
/// carries, then one step of each stacked output. The results are the last carries and the stacks.
struct Scan {
  static constexpr std::string_view name = "scan";
  Region body;
  Extent length;
  int invariants = 0;
  int carries = 0;
  bool reverse = false;
  bool operator==(const Scan&) const = default;
};

/// Operands: an int32 scalar that picks a branch (the last, if it is out of range), then the
/// arguments that every branch takes.
struct Case {
  static constexpr std::string_view name = "case";
  std::vector<Region> branches;
  bool operator==(const Case&) const = default;
};

/// How a Call is differentiated, if not through its body. The transformations define it.
struct CallRule;

/// Applies `body` to the operands. Checkpoints and custom derivatives are calls with a rule;
/// nothing but the transformations looks at it.
struct Call {
  static constexpr std::string_view name = "call";
  Region body;
  std::shared_ptr<const CallRule> rule;
  bool operator==(const Call&) const = default;
};

/// The identity, with a zero derivative.
struct StopGradient {
  static constexpr std::string_view name = "stop_gradient";
  bool operator==(const StopGradient&) const = default;
};

/// The identity on n values. No rewrite sees through it, and no result is ready before all the
/// operands are, which keeps a recomputation apart from the original.
struct Barrier {
  static constexpr std::string_view name = "optimization_barrier";
  bool operator==(const Barrier&) const = default;
};

}  // namespace gx::ir
