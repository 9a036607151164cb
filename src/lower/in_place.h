#pragma once

#include "lower/stage.h"

// Letting buffers take over each other's memory, so that loops and donated arrays copy nothing.
namespace gx::lower {

/// Whether the stage reads each element of `old` only as it writes that element of `fresh`.
bool can_overwrite(const Stage& stage, const Buffer* old, const Buffer* fresh);

/// Drops each copy whose source is not needed again and is a temporary or one of `destinations`.
void elide_copies(Plan& plan, const Buffers& destinations);

/// Computes each result in its destination, where what that held before is no longer needed.
/// A result of up to `private_bytes` stays apart from a destination that the plan does not read.
void write_results_in_place(Plan& plan, const Buffers& destinations, int64_t private_bytes);

/// Adds stages that copy the other results to their destinations. Returns whether it did.
bool copy_results(Plan& plan, const Buffers& destinations, const Types& types);

}  // namespace gx::lower
