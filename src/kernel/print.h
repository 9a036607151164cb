#pragma once

#include <string>
#include <vector>

#include "kernel/statement.h"

namespace gx::kernel {

/// A block as text, with names given in order of appearance. Blocks that differ only in the
/// buffers and variables that they take from outside have the same text.
struct Listing {
  std::string text;
  /// What the block takes from outside, in order of appearance. The arena is outside.
  std::vector<const Buffer*> buffers;
  Indices variables;
};

Listing list(const Block& block);

}  // namespace gx::kernel
