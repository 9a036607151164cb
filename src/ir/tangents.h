#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "ir/build.h"

// What derivative and batching rules share.
namespace gx::ir {

Tangent add(const Tangent& a, const Tangent& b);
Tangent subtract(const Tangent& a, const Tangent& b);
inline Value tangent_or_zeros(const Dual& x) {
  return x.tangent ? *x.tangent : zeros(x.value.type());
}
/// `x` where the condition holds, and zero elsewhere.
inline Value where(Value condition, Value x) { return select(condition, x, full_like(x, 0)); }
/// `x`, with one in place of zero.
Value nonzero(Value x);

/// The tangent times `factor()`, which is emitted only if there is a tangent.
template <class Factor>
Tangent scaled(const Tangent& tangent, const Factor& factor) {
  return tangent ? Tangent(*tangent * factor()) : std::nullopt;
}

/// The product rule, for an op that is linear in each of its two operands.
Tangent bilinear_jvp(const Op& op, const Dual& a, const Dual& b);

/// `cotangent()` if the op is linear in the operand; otherwise nothing is emitted.
template <class Cotangent>
Tangent if_linear(const Slot& operand, const Cotangent& cotangent) {
  return operand.known ? std::nullopt : Tangent(cotangent());
}

/// The value of an operand that must not be a linear one.
Value known(std::string_view op, const Slot& operand);
[[noreturn]] void refuse_transpose(std::string_view op);

/// The float type in which to count elements of this type: small floats cannot count far.
inline DType counting_type(DType dtype) { return real_type(dtype) == float64 ? float64 : float32; }

using Duals = std::vector<Dual>;

/// Emits an op and its jvp, so that a rule can differentiate through a decomposition.
Duals emit_duals(const Op& op, const Duals& operands);
/// Applies a region of scalar ops to each element of arrays of one shape.
Duals map_region(const Graph& region, const Duals& arrays);
/// The same range of each array along an axis.
Duals slice_each(const Duals& arrays, int axis, Range range);
/// Each of `front` followed along an axis by its counterpart in `back`.
Duals concatenate_each(const Duals& front, const Duals& back, int axis);

/// Operands of one rank, all batched along the same axis.
struct Aligned {
  /// Picks the axis that most of the batched operands already have, since moving one can copy.
  Aligned(std::span<const Batched> operands, Extent batch_size);

  int axis = 0;
  Values values;
};

std::vector<Batched> batched_at(const Values& values, int axis);

}  // namespace gx::ir
