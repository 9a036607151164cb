#pragma once

#include <gradix/array.h>

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "ir/graph.h"

// What the array functions stand on: every one of them ends in `bind`.
namespace gx::detail {

/// Records the op in the innermost trace, or runs it at once if there is none. No result is weak.
std::vector<Array> bind_all(const ir::Op& op, std::span<const Array> operands);
Array bind(const ir::Op& op, std::initializer_list<Array> operands);

Array from_literal(const ir::Literal& literal, bool weak = false);
/// The elements. Throws, in the name of `op`, if the array is abstract, donated or escaped.
ir::Literal to_literal(const Array& x, std::string_view op);
/// Whether `to_literal` would succeed.
bool has_value(const Array& x);
Type type_of(const Array& x);
/// The same array, weakly typed or not.
Array with_weak(const Array& x, bool weak);

}  // namespace gx::detail
