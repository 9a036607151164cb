#pragma once

#include "ir/rules.h"

// Ops whose regions work on whole arrays. Their derivative and batching rules transform those
// regions, so they are part of the transformations.
namespace gx::ir {

/// Operands: `invariants` values that never change, then the state. Both regions take all of
/// them; `condition` gives a bool scalar and `body` the next state. The results are the last state.
struct While {
  static constexpr std::string_view name = "while";
  static constexpr Traits traits = {.derivative = Derivative::of_regions};
  Region condition;
  Region body;
  int invariants = 0;
  bool operator==(const While&) const = default;

  Types infer(std::span<const Type> operands) const;
  Literals evaluate(const Types& results, std::span<const Literal> operands) const;
};

/// A counted loop. Operands: `invariants` values, `carries` values, then arrays whose first axis
/// has `length` steps. The body takes the same, with one step of each array, and gives the next
/// carries, then one step of each stacked output. The results are the last carries and the stacks.
struct Scan {
  static constexpr std::string_view name = "scan";
  static constexpr Traits traits = {.derivative = Derivative::of_regions};
  Region body;
  Extent length;
  int invariants = 0;
  int carries = 0;
  bool reverse = false;
  bool operator==(const Scan&) const = default;

  Types infer(std::span<const Type> operands) const;
  Literals evaluate(const Types& results, std::span<const Literal> operands) const;
};

/// Operands: an int32 scalar that picks a branch (the last, if it is out of range), then the
/// arguments that every branch takes.
struct Case {
  static constexpr std::string_view name = "case";
  static constexpr Traits traits = {.derivative = Derivative::of_regions};
  std::vector<Region> branches;
  bool operator==(const Case&) const = default;

  Types infer(std::span<const Type> operands) const;
  Literals evaluate(const Types& results, std::span<const Literal> operands) const;
};

/// How a Call is differentiated, if not through its body. The transformations define it.
struct CallRule;

/// Applies `body` to the operands. Checkpoints and custom derivatives are calls with a rule;
/// nothing but the transformations looks at it.
struct Call {
  static constexpr std::string_view name = "call";
  static constexpr Traits traits = {.derivative = Derivative::of_regions};
  Region body;
  std::shared_ptr<const CallRule> rule;
  bool operator==(const Call&) const = default;

  Types infer(std::span<const Type> operands) const;
  Literals evaluate(const Types& results, std::span<const Literal> operands) const;
};

/// The identity, with a zero derivative.
struct StopGradient {
  static constexpr std::string_view name = "stop_gradient";
  static constexpr Traits traits = {
      .operands = 1, .derivative = Derivative::zero, .elementwise = true};
  bool operator==(const StopGradient&) const = default;

  Type infer(const Type& x) const;
  Literal evaluate(const Type& result, const Literal& x) const;
};

/// The identity on n values. No rewrite sees through it, and no result is ready before all the
/// operands are, which keeps a recomputation apart from the original.
struct Barrier {
  static constexpr std::string_view name = "optimization_barrier";
  static constexpr Traits traits = {.derivative = Derivative::partly_linear};
  bool operator==(const Barrier&) const = default;

  Types infer(std::span<const Type> operands) const;
  Literals evaluate(const Types& results, std::span<const Literal> operands) const;
  Tangents jvp(const Values& results, std::span<const Dual> operands) const;
  Tangents transpose(const Tangents& cotangents, std::span<const Slot> operands) const;
  std::vector<Batched> batch(Extent batch_size, std::span<const Batched> operands) const;
};

}  // namespace gx::ir
