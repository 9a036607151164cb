#pragma once

#include <gradix/array.h>

// Arrays of indices, made ready for the IR's indexing ops.
namespace gx::api {

/// A signed type that holds every index in the arrays, and every position in x.
DType position_type(const Array& x, const std::vector<Array>& indices);

/// The indices in that type, counted from the start of an axis of this extent. Those that are out
/// of range stay so.
Array to_positions(const Array& indices, std::int64_t extent, DType dtype);

}  // namespace gx::api
