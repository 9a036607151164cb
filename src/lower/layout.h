#pragma once

#include <set>

#include "ir/graph.h"

namespace gx::lower {

/// The order in memory of the axes of a program's arrays. One whose last axes are too short to fill
/// a vector, as a batch of points or of small matrices is, may keep its last long axis innermost.
/// The order follows from the shape alone, so all regions agree on it.
class Layouts {
 public:
  explicit Layouts(const ir::Graph& program);

  /// Outermost first.
  Axes order(const Extents& shape) const;
  /// The order of an array that a scan takes or makes step by step.
  Axes stacked_order(const Extents& shape) const;

 private:
  /// The extents of the long axes that go innermost.
  std::set<int64_t> turned_;
};

inline Axes row_major(const Extents& shape) {
  return axis_range(0, static_cast<int>(shape.size()));
}

}  // namespace gx::lower
