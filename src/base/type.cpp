#include "base/type.h"

#include <fmt/format.h>

#include <algorithm>

namespace gx {

bool Type::is_static() const { return std::ranges::all_of(shape, &Extent::is_static); }

std::string Type::text() const { return fmt::format("{}[{}]", dtype, fmt::join(shape, ",")); }

size_t hash_types(size_t seed, const Types& types) {
  for (const Type& type : types) {
    seed = hash_combine(seed, static_cast<size_t>(type.dtype));
    for (const Extent extent : type.shape) seed = hash_combine(seed, extent.hash());
  }
  return seed;
}

Axes axis_range(int first, int last) {
  Axes axes;
  for (int axis = first; axis < last; ++axis) axes.push_back(axis);
  return axes;
}

Axes other_axes(int rank, const Axes& axes) {
  Axes others = axis_range(0, rank);
  std::erase_if(others, [&](int axis) { return contains(axes, axis); });
  return others;
}

Axes inverse_permutation(const Axes& permutation) {
  Axes inverse(permutation.size());
  for (int axis = 0; axis < std::ssize(permutation); ++axis) inverse[permutation[axis]] = axis;
  return inverse;
}

}  // namespace gx
