#pragma once

#include "kernel/statement.h"

namespace gx::lower {

/// Gives each buffer of the program's blocks a home, and sizes the arena and the scratch area.
/// Buffers whose lifetimes do not meet share memory.
void plan_memory(kernel::Program& program);

}  // namespace gx::lower
