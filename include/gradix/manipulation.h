#pragma once

#include <gradix/array.h>

#include <utility>

// Functions that move elements. Negative axes count from the end.
namespace gx {

/// One extent may be -1, and is then inferred.
Array reshape(const Operand& x, const Shape& shape);
Array ravel(const Operand& x);
/// By default reverses the axes.
Array transpose(const Operand& x, const AxisList& permutation = {});
Array swapaxes(const Operand& x, int first, int second);
Array moveaxis(const Operand& x, int from, int to);
/// `axes` are positions in the result.
Array expand_dims(const Operand& x, const AxisList& axes);
/// By default removes every axis of extent 1.
Array squeeze(const Operand& x, const AxisList& axes = {});
Array broadcast_to(const Operand& x, const Shape& shape);

Array concatenate(const std::vector<Array>& arrays, int axis = 0,
                  Location at = Location::current());
Array stack(const std::vector<Array>& arrays, int axis = 0, Location at = Location::current());
/// Cuts into equal sections.
std::vector<Array> split(const Operand& x, std::int64_t sections, int axis = 0);
/// Cuts before each of the positions.
std::vector<Array> split(const Operand& x, const std::vector<std::int64_t>& positions,
                         int axis = 0);
inline std::vector<Array> split(const Operand& x, std::initializer_list<std::int64_t> positions,
                                int axis = 0) {
  return split(x, std::vector<std::int64_t>(positions), axis);
}

Array tile(const Operand& x, const std::vector<std::int64_t>& repeats);
/// Without an axis, `repeat` and `roll` work on the flattened array.
Array repeat(const Operand& x, std::int64_t repeats, std::optional<int> axis = {});
Array roll(const Operand& x, std::int64_t shift, std::optional<int> axis = {});
Array flip(const Operand& x, const AxisList& axes = {});

/// How many elements go before and after each axis.
using PadWidths = std::vector<std::pair<std::int64_t, std::int64_t>>;
/// A single pair of widths serves every axis.
Array pad(const Operand& x, const PadWidths& widths, const Operand& value = 0);

/// Removes the two axes and appends one for the diagonal.
Array diagonal(const Operand& x, std::int64_t offset = 0, int first = 0, int second = 1);

// In the next two, negative indices count from the end. As in JAX, an index out of range gives
// NaN, the lowest signed integer, the highest unsigned one, or true.

/// Without an axis, takes from the flattened array.
Array take(const Operand& x, const Operand& indices, std::optional<int> axis = {});
Array take_along_axis(const Operand& x, const Operand& indices, int axis);

/// A block of fixed size at a position that may be traced. There is one start per axis; a negative
/// one counts from the end, and each is then clamped so that the block fits.
Array dynamic_slice(const Operand& x, const std::vector<Operand>& starts, const Shape& sizes);
Array dynamic_update_slice(const Operand& x, const Operand& block,
                           const std::vector<Operand>& starts);

}  // namespace gx
