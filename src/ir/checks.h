#pragma once

#include <fmt/format.h>

#include <span>
#include <string_view>

#include "ir/graph.h"

// Checks that shape rules share. Each throws an Error that names `op`.
namespace gx::ir {

/// Formats a range as "[a, b, c]".
template <class T>
struct Listed {
  std::span<const T> items;
};

template <class Items>
Listed<typename Items::value_type> listed(const Items& items) {
  return {items};
}

bool may_equal(const Type& a, const Type& b);
bool may_equal(std::span<const Type> a, std::span<const Type> b);
using gx::may_equal;

/// No extent is negative, and the bytes can be counted in 64 bits.
void require_valid(std::string_view op, const Type& type);
void require_axis(std::string_view op, int axis, const Type& type);
/// The axes are distinct and below `rank`. `role` names them in the message.
void require_axes(std::string_view op, std::string_view role, const Axes& axes, int rank,
                  const Type& of);
inline void require_axes(std::string_view op, std::string_view role, const Axes& axes,
                         const Type& of) {
  require_axes(op, role, axes, of.rank(), of);
}
void require_same_dtype(std::string_view op, const Type& a, const Type& b);
void require_same_shape(std::string_view op, const Type& a, const Type& b);
/// There is at least one array, and all have one shape.
void require_same_shapes(std::string_view op, std::span<const Type> types);
void require_kind(std::string_view op, const Type& type, std::span<const DTypeKind> kinds);
/// The operands of a contraction have one element type, which `result` equals or widens.
void require_accumulator(std::string_view op, const Type& a, const Type& b, DType result);

/// Checks that the region takes these types, and returns the types that it gives.
Types require_takes(std::string_view op, std::string_view role, const Region& region,
                    std::span<const Type> parameters);
void require_signature(std::string_view op, std::string_view role, const Region& region,
                       std::span<const Type> parameters, std::span<const Type> results);
/// Whether the node is an elementwise op, a parameter or a constant, and gives a scalar.
bool is_scalar_op(const Node& node);
/// The region holds only such nodes.
void require_scalar_ops(std::string_view op, std::string_view role, const Graph& region);
/// The region maps two tuples of the arrays' elements to one.
void require_combiner(std::string_view op, const Region& region, std::span<const Type> arrays);

}  // namespace gx::ir

template <class T>
struct fmt::formatter<gx::ir::Listed<T>> {
  constexpr auto parse(format_parse_context& context) { return context.begin(); }
  auto format(const gx::ir::Listed<T>& list, format_context& context) const {
    return fmt::format_to(context.out(), "[{}]", fmt::join(list.items, ", "));
  }
};
