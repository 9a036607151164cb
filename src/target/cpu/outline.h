#pragma once

#include "target/cpu/function.h"

namespace gx::cpu {

/// Splits a program into functions, the entry last. Parts that differ only in their buffers share
/// one function, so the layers of a model are compiled once. Small sweeps stay inside their loops.
std::vector<Function> outline(kernel::Block program, const std::vector<std::string>& kernel_names);

}  // namespace gx::cpu
