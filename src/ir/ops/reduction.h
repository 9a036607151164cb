#pragma once

#include "ir/ops/elementwise.h"
#include "ir/rules.h"

// Ops that combine or reorder the elements along axes. Their regions hold only elementwise ops
// and constants, on scalars. Sums and products of small floats are held in float32.
namespace gx::ir {

/// Operands: n arrays of one shape, then n scalars, the combiner's identity. It has n results.
struct Reduce {
  static constexpr std::string_view name = "reduce";
  static constexpr Traits traits = {.derivative = Derivative::partly_linear};
  /// In increasing order.
  Axes axes;
  /// From two n-tuples to one. It must be associative and commutative.
  Region combiner;
  bool operator==(const Reduce&) const = default;

  Types infer(std::span<const Type> operands) const;
  Literals evaluate(const Types& results, std::span<const Literal> operands) const;
  Tangents jvp(const Values& results, std::span<const Dual> operands) const;
  Tangents transpose(const Tangents& cotangents, std::span<const Slot> operands) const;
  std::vector<Batched> batch(Extent batch_size, std::span<const Batched> operands) const;
};

/// The inclusive running combination of n arrays along an axis. It has n results.
struct Cumulative {
  static constexpr std::string_view name = "cumulative";
  static constexpr Traits traits = {.derivative = Derivative::partly_linear};
  int axis = 0;
  bool reverse = false;
  /// From the running n-tuple and the next one to the new running one. It must be associative.
  Region combiner;
  bool operator==(const Cumulative&) const = default;

  Types infer(std::span<const Type> operands) const;
  Literals evaluate(const Types& results, std::span<const Literal> operands) const;
  Tangents jvp(const Values& results, std::span<const Dual> operands) const;
  Tangents transpose(const Tangents& cotangents, std::span<const Slot> operands) const;
  std::vector<Batched> batch(Extent batch_size, std::span<const Batched> operands) const;
};

/// Sorts n arrays of one shape together, stably. It has n results.
struct Sort {
  static constexpr std::string_view name = "sort";
  static constexpr Traits traits = {.derivative = Derivative::nonlinear};
  int axis = 0;
  /// From a0, b0, a1, b1, ... to whether tuple a belongs strictly before tuple b.
  Region comparator;
  bool operator==(const Sort&) const = default;

  Types infer(std::span<const Type> operands) const;
  Literals evaluate(const Types& results, std::span<const Literal> operands) const;
  Tangents jvp(const Values& results, std::span<const Dual> operands) const;
  std::vector<Batched> batch(Extent batch_size, std::span<const Batched> operands) const;
};

}  // namespace gx::ir
