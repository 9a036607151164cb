#pragma once

#include <functional>
#include <span>

#include "kernel/rewrite.h"
#include "target/cpu/arrange.h"

// Running the points of a sweep as loops of vectors.
namespace gx::cpu {

/// In instructions. A body this long is worth emitting only once.
inline constexpr int long_body = 24;
/// Chains of dependent instructions that are worth running side by side.
inline constexpr int max_chains = 4;
/// The size of working rows and tiles, which stay in the first cache.
inline constexpr int64_t near_bytes = 8 << 10;

struct Schedule {
  const Hardware& hardware;
  int width;
  /// For one vector of points.
  int instructions;
  /// Whether loops of constant length are unrolled, which lets small arrays live in registers.
  bool unrolled;
};

Schedule schedule(const kernel::Sweep& sweep, const Lanes& lanes, const Hardware& hardware);

/// A Loop, or a copy of its body for each step.
void repeat(kernel::Block& block, kernel::Index count, bool unrolled,
            const std::function<void(kernel::Block&, kernel::Index)>& body);
/// Runs `body` at each point of the axes, with a rewriter that stands for that point.
void for_each_point(kernel::Block& block, std::span<const kernel::Axis> axes, bool unrolled,
                    const std::function<void(kernel::Block&, kernel::Rewriter)>& body,
                    const kernel::Rewriter& outer = {});
/// Removes an axis, and returns it.
kernel::Axis take(std::vector<kernel::Axis>& axes, size_t position);

/// Whether a lane is among the first `count`.
kernel::Expr among_first(const kernel::Axis& lane, kernel::Index count);
/// Keeps the lanes outside `active` away from memory.
kernel::Rewriter masking(const kernel::Axis& lane, kernel::Expr active);

/// Does the stores at each point of one axis.
void map_row(kernel::Block& block, const std::vector<kernel::Store>& stores,
             const kernel::Axis& along, const Schedule& plan);

}  // namespace gx::cpu
