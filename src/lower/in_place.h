#pragma once

#include "lower/stage.h"

// Letting buffers take over each other's memory, so that loops and donated arrays copy nothing.
namespace gx::lower {

/// Drops each copy whose source is not needed again and is a temporary or one of `destinations`.
void elide_copies(Plan& plan, const Buffers& destinations);

/// Computes each result in its destination, where what that held before is no longer needed.
void write_results_in_place(Plan& plan, const Buffers& destinations);

/// Adds stages that copy the other results to their destinations.
void copy_results(Plan& plan, const Buffers& destinations, const Types& types);

}  // namespace gx::lower
