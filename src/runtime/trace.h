#pragma once

#include <string>
#include <vector>

#include "runtime/profile.h"

namespace gx::runtime {

/// A bar in a trace.
struct Bar {
  /// Each thread that calls programs has a track, and so has each of the pool's other workers.
  std::int64_t track;
  Period time;
};

/// The run on this thread's track, then the part of each other worker in each grid.
std::vector<Bar> bars_of(const KernelRun& run);
std::string track_name(std::int64_t track);

/// Whether GRADIX_PROFILE names a file. From the first call on, runs are written to it in the Trace
/// Event Format, which Perfetto reads. Throws if the file cannot be made.
bool traces_to_file();

}  // namespace gx::runtime
