#pragma once

#include <string>

#include "ir/graph.h"

namespace gx::ir {

/// The graph as text, in StableHLO's generic form.
std::string to_text(const Graph& graph);

}  // namespace gx::ir
