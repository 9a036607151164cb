#pragma once

#include "ir/literal.h"
#include "ir/ops/elementwise.h"
#include "ir/value.h"

// Ops that combine or reorder the elements along axes. Their regions hold only elementwise ops
// and constants, on scalars. Sums and products of small floats are held in float32.
namespace gx::ir {

/// Operands: n arrays of one shape, then n scalars, the combiner's identity. It has n results.
struct Reduce {
  static constexpr std::string_view name = "reduce";
  /// In increasing order.
  Axes axes;
  /// From two n-tuples to one. It must be associative and commutative.
  Region combiner;
  bool operator==(const Reduce&) const = default;
};

/// The inclusive running combination of n arrays along an axis. It has n results.
struct Cumulative {
  static constexpr std::string_view name = "cumulative";
  int axis = 0;
  bool reverse = false;
  /// From the running n-tuple and the next one to the new running one. It must be associative.
  Region combiner;
  bool operator==(const Cumulative&) const = default;
};

/// Sorts n arrays of one shape together, stably. It has n results.
struct Sort {
  static constexpr std::string_view name = "sort";
  int axis = 0;
  /// From a0, b0, a1, b1, ... to whether tuple a belongs strictly before tuple b.
  Region comparator;
  bool operator==(const Sort&) const = default;
};

}  // namespace gx::ir
