#pragma once

#include "ir/graph.h"

namespace gx::stablehlo {

/// The int32 positions of the `count` largest integers in each row of a matrix, from the largest
/// down and, among equals, from the first on. It does far less work than sorting the rows.
ir::Value positions_of_largest(ir::Value keys, int64_t count);

/// For each row, its elements at that row's `positions`. An element may be an array.
ir::Value take_from_rows(ir::Value rows, ir::Value positions);

}  // namespace gx::stablehlo
