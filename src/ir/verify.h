#pragma once

#include <string_view>

#include "ir/graph.h"

namespace gx::ir {

/// Throws an Error that blames `pass` unless the graph and its regions are well formed.
void verify(const Graph& graph, std::string_view pass);

}  // namespace gx::ir
