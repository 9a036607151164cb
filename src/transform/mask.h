#pragma once

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "base/support.h"

// Flags for the items of a list, and the handling of lists that the transformations share.
namespace gx::transform {

using Mask = std::vector<bool>;

inline int count(const Mask& mask) { return static_cast<int>(std::ranges::count(mask, true)); }
inline bool any(const Mask& mask) { return count(mask) > 0; }

inline Mask inverse(Mask mask) {
  mask.flip();
  return mask;
}

/// Where either is set. A mask is clear beyond its end.
inline Mask either(Mask a, const Mask& b) {
  a.resize(std::max(a.size(), b.size()));
  for (size_t i = 0; i < b.size(); ++i) a[i] = a[i] || b[i];
  return a;
}

inline bool is_set(const Mask& mask, size_t i) { return i < mask.size() && mask[i]; }

template <class T>
std::vector<T> take(const std::vector<T>& items, size_t count) {
  return {items.begin(), items.begin() + count};
}

template <class T>
std::vector<T> drop(const std::vector<T>& items, size_t count) {
  return {items.begin() + count, items.end()};
}

template <class T, class... More>
std::vector<T> join(std::vector<T> items, const More&... more) {
  (append(items, more), ...);
  return items;
}

/// The items whose flag is set.
template <class T>
std::vector<T> filter(const std::vector<T>& items, const Mask& mask) {
  std::vector<T> kept;
  for (size_t i = 0; i < items.size(); ++i) {
    if (mask[i]) kept.push_back(items[i]);
  }
  return kept;
}

/// The inverse of `filter`. Places whose flag is clear get the items of `others`, or else `T()`.
template <class T, class Item>
std::vector<T> spread(const Mask& mask, const std::vector<Item>& items,
                      const std::vector<T>& others = {}) {
  expect(count(mask) == std::ssize(items), "one item per flag");
  auto item = items.begin();
  auto other = others.begin();
  return map_each(mask, [&](bool flag) -> T {
    if (flag) return *item++;
    return other != others.end() ? *other++ : T();
  });
}

/// The least mask that holds `start` and all that `step` adds to it. Loops need it for their
/// carries, since a property of one carry can spread to another with each iteration.
template <class Step>
Mask fixed_point(Mask start, const Step& step) {
  while (true) {
    Mask next = either(start, take(step(start), start.size()));
    if (next == start) return start;
    start = std::move(next);
  }
}

}  // namespace gx::transform
