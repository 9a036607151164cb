#pragma once

#include <optional>

#include "ir/graph.h"

// Shorthand for emitting ops. A helper that would change nothing returns its operand.
namespace gx::ir {

Value constant(Literal literal);
Value scalar(DType dtype, double value);
Value full(const Type& type, double value);
inline Value zeros(const Type& type) { return full(type, 0); }
inline Value full_like(Value like, double value) { return full(like.type(), value); }
/// An extent as an int64 scalar, even if it is known only at run time.
Value extent_value(Extent extent);
/// int32 if it can hold every index below this extent, else int64.
DType index_type(Extent extent);

inline Value unary(UnaryKind kind, Value x) { return emit(Unary{kind}, x); }
inline Value binary(BinaryKind kind, Value a, Value b) { return emit(Binary{kind}, a, b); }
inline Value compare(Comparison direction, Value a, Value b) {
  return emit(Compare{direction}, a, b);
}
inline Value select(Value condition, Value a, Value b) { return emit(Select{}, condition, a, b); }
inline Value operator-(Value x) { return unary(UnaryKind::negate, x); }
inline Value operator+(Value a, Value b) { return binary(BinaryKind::add, a, b); }
inline Value operator-(Value a, Value b) { return binary(BinaryKind::subtract, a, b); }
inline Value operator*(Value a, Value b) { return binary(BinaryKind::multiply, a, b); }
inline Value operator/(Value a, Value b) { return binary(BinaryKind::divide, a, b); }
Value convert(Value x, DType dtype);

Value broadcast(Value x, Extents shape, Axes axes);
Value reshape(Value x, Extents shape);
Value transpose(Value x, Axes permutation);
Value move_axis(Value x, int from, int to);
/// Broadcasts along a new axis at position `axis`.
Value insert_axis(Value x, int axis, Extent extent);
Value slice_axis(Value x, int axis, Range range);
Value pad_axis(Value x, int axis, Padding padding, double fill = 0);
Value concatenate(Values parts, int axis);
/// The value with its batch axis at `axis`, broadcast there if it has none.
Value batch_at(const Batched& x, int axis, Extent size);

/// The region (a, b) -> kind(a, b) on scalars. Equal arguments give the identical region.
Region combiner(BinaryKind kind, DType dtype);
/// The region (old, update) -> update, likewise shared.
Region overwrite(DType dtype);
/// The op of a region that is one binary op on its two parameters.
std::optional<BinaryKind> combiner_kind(const Graph& region);
/// Whether a combiner returns its second tuple as it is.
bool is_overwrite(const Graph& region);
/// The identity of add, multiply, maximum, minimum, and, or or xor.
Literal identity_of(BinaryKind kind, DType dtype);
Value reduce(BinaryKind kind, Value x, Axes axes);
inline Value sum(Value x, Axes axes) { return reduce(BinaryKind::add, x, std::move(axes)); }

}  // namespace gx::ir
