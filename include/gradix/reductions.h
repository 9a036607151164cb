#pragma once

#include <gradix/array.h>

// Functions that combine or reorder the elements along axes.
namespace gx {

/// As `keep`, leaves each reduced axis in place with extent 1: `gx::sum(x, -1, gx::keepdims)`.
inline constexpr bool keepdims = true;

/// Bools and integers of under 32 bits are widened to 32.
Array sum(const Operand& x, const AxisList& axes = {}, bool keep = false);
Array prod(const Operand& x, const AxisList& axes = {}, bool keep = false);
Array max(const Operand& x, const AxisList& axes = {}, bool keep = false);
Array min(const Operand& x, const AxisList& axes = {}, bool keep = false);
Array any(const Operand& x, const AxisList& axes = {}, bool keep = false);
Array all(const Operand& x, const AxisList& axes = {}, bool keep = false);
Array mean(const Operand& x, const AxisList& axes = {}, bool keep = false);
Array logsumexp(const Operand& x, const AxisList& axes = {}, bool keep = false);
/// The divisor is the count less `ddof`.
Array var(const Operand& x, const AxisList& axes = {}, bool keep = false, int ddof = 0);
Array std(const Operand& x, const AxisList& axes = {}, bool keep = false, int ddof = 0);
Array allclose(const Operand& a, const Operand& b, double rtol = 1e-5, double atol = 1e-8);

// Without an axis, the following work on the flattened array.

/// The position of the first NaN, or else of the first extreme.
Array argmax(const Operand& x, std::optional<int> axis = {}, bool keep = false);
Array argmin(const Operand& x, std::optional<int> axis = {}, bool keep = false);
Array cumsum(const Operand& x, std::optional<int> axis = {});
Array cumprod(const Operand& x, std::optional<int> axis = {});

/// Sorts are stable, and NaN is greater than every number.
Array sort(const Operand& x, int axis = -1, bool descending = false);
Array argsort(const Operand& x, int axis = -1, bool descending = false);

struct TopK {
  Array values;
  Array indices;
};
/// The k greatest elements along the last axis, greatest first.
TopK top_k(const Operand& x, std::int64_t k);

}  // namespace gx
