#pragma once

#include "ir/graph.h"

namespace gx::lower {

/// What becomes of one value of a graph.
struct Fate {
  /// Whether it is written to memory. If not, it is computed wherever it is used.
  bool stored = false;
  int users = 0;
};

/// Stores a value if memory is its only form, or if that is cheaper than computing it again.
/// Merging stages later removes the stores that turn out to be needless.
ir::ValueMap<Fate> materialize(const ir::Graph& graph);

/// The value whose bytes `value` shares.
ir::Value underlying(ir::Value value);

/// Whether the op is a Bitcast that changes the element's width.
bool regroups_bytes(const ir::Node& node);

}  // namespace gx::lower
