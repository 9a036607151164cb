#pragma once

#include "runtime/fft/plan.h"
#include "runtime/host.h"

// The loops of a transform, which are compiled once for each width of vector.
namespace gx::runtime::fft {

/// Where lines are in memory. They lie along it, or else side by side across it.
template <class T>
struct Layout {
  Numbers<T> numbers;
  bool runs_along;
  /// From one line to the next if they run along memory, else from one point to the next.
  int64_t stride;
  int64_t group_stride = 0;
};

/// Groups of lines, which go in tiles of one line to a lane. If one side is real, the other has the
/// first half of the spectrum.
template <class T>
struct Batch {
  const TilePlan<T>& plan;
  Layout<T> from, to;
  int64_t lines;
  bool inverse;
  T scale;
  /// If given, real lines have twice the plan's length, and are transformed as pairs.
  const HalfTurns<T>* turns = nullptr;
  /// If given, its twiddles are applied to the results.
  const FoldedPlan<T>* fold = nullptr;
};

template <class T>
struct Kernels {
  int64_t lanes;
  /// Transforms a range of the tiles, counted through all the groups.
  void (*transform)(const Batch<T>& batch, int64_t begin, int64_t end);
  /// to = from * factors * scale, with the factors conjugated if asked.
  void (*multiply)(Numbers<T> from, Numbers<T> factors, bool conjugate, T scale, Numbers<T> to,
                   int64_t count);
  /// Turns the transform of a real line's `half` pairs, with its first point repeated at the end,
  /// into the line's own; or back. It gives the points from `begin` up to `end`, to at most `half`,
  /// which must be more than the lanes.
  void (*untangle)(Numbers<T> from, Numbers<T> turns, bool inverse, Numbers<T> to, int64_t half,
                   int64_t begin, int64_t end);
};

/// For AVX-512, and for the vectors that every processor has.
template <class T>
Kernels<T> wide_kernels();
template <class T>
Kernels<T> narrow_kernels();

template <class T>
const Kernels<T>& kernels() {
  static const Kernels<T> chosen = host_hardware().instructions == InstructionSet::avx512
                                       ? wide_kernels<T>()
                                       : narrow_kernels<T>();
  return chosen;
}

}  // namespace gx::runtime::fft
