#pragma once

#include <vector>

#include "base/type.h"

// Bookkeeping of per-axis lists as axes come and go.
namespace gx::ir {

template <class T>
std::vector<T> inserted(std::vector<T> items, int at, std::type_identity_t<T> item) {
  items.insert(items.begin() + at, std::move(item));
  return items;
}

template <class T>
std::vector<T> erased(std::vector<T> items, int at) {
  items.erase(items.begin() + at);
  return items;
}

template <class T, class... More>
std::vector<T> joined(std::vector<T> items, const More&... more) {
  (append(items, more), ...);
  return items;
}

/// Where an axis lies after a new one is put at position `inserted_at`.
inline int shifted(int axis, int inserted_at) { return axis >= inserted_at ? axis + 1 : axis; }

inline Axes shifted(Axes axes, int inserted_at) {
  for (int& axis : axes) axis = shifted(axis, inserted_at);
  return axes;
}

}  // namespace gx::ir
