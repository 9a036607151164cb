#pragma once

#include <string>

#include "ir/graph.h"

namespace gx::ir {

/// The graph as text, in StableHLO's generic form.
std::string to_text(const Graph& graph);
/// The elements, nested by axis, such as "[[1, 2], [3, 4]]".
std::string to_text(const Literal& literal);

}  // namespace gx::ir
