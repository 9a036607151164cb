#pragma once

#include "ir/graph.h"

namespace gx::optimize {

/// A convolution's result has its features last. Where a program moves them, as to NCHW, the ops
/// that follow work on it unmoved instead, so that the next convolution needs no transposition.
ir::Region channels_last(const ir::Region& graph);

}  // namespace gx::optimize
