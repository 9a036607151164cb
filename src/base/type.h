#pragma once

#include <fmt/core.h>

#include <string>
#include <vector>

#include "base/dtype.h"
#include "base/extent.h"

namespace gx {

/// Positions of axes, counted from 0.
using Axes = std::vector<int>;

/// The type of an array. Its elements lie in row-major order.
struct Type {
  DType dtype = float32;
  Extents shape;

  int rank() const { return static_cast<int>(shape.size()); }
  Extent size() const { return product(shape); }
  Extent bytes() const { return size() * itemsize(dtype); }
  bool is_static() const;
  Type with(DType other) const { return {other, shape}; }
  bool operator==(const Type&) const = default;
  /// Such as "float32[2,3]".
  std::string text() const;
};

using Types = std::vector<Type>;

size_t hash_types(size_t seed, const Types& types);

/// first, first + 1, ... up to but not including last.
Axes axis_range(int first, int last);
/// The axes of an array of this rank that are not in `axes`, in order.
Axes other_axes(int rank, const Axes& axes);
Axes inverse_permutation(const Axes& permutation);

/// The items at the given positions.
template <class T>
std::vector<T> pick(const std::vector<T>& items, const Axes& axes) {
  return map_each(axes, [&](int axis) { return items[axis]; });
}

}  // namespace gx

template <>
struct fmt::formatter<gx::Type> {
  constexpr auto parse(format_parse_context& context) { return context.begin(); }
  auto format(const gx::Type& type, format_context& context) const {
    return fmt::format_to(context.out(), "{}", type.text());
  }
};
