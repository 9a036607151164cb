#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <type_traits>
#include <vector>

namespace gx {

using std::int64_t;

template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <class... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

/// Division that rounds toward minus infinity.
constexpr int64_t floor_div(int64_t a, int64_t b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}
constexpr int64_t ceil_div(int64_t a, int64_t b) { return -floor_div(-a, b); }
constexpr int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }

constexpr size_t hash_combine(size_t seed, size_t value) {
  seed = (seed ^ value) * 0x9E3779B97F4A7C15ULL;
  return seed ^ (seed >> 32);
}

template <class Range, class T>
bool contains(const Range& range, const T& value) {
  return std::find(std::begin(range), std::end(range), value) != std::end(range);
}

/// The position of `value`, or the range's size if it is absent.
template <class Range, class T>
int position(const Range& range, const T& value) {
  return static_cast<int>(std::find(std::begin(range), std::end(range), value) - std::begin(range));
}

template <class T, class Range>
void append(std::vector<T>& to, const Range& more) {
  to.insert(to.end(), std::begin(more), std::end(more));
}

template <class Range, class F>
auto map_each(const Range& range, F&& f) {
  std::vector<std::decay_t<std::invoke_result_t<F&, decltype(*std::begin(range))>>> mapped;
  mapped.reserve(std::size(range));
  for (const auto& item : range) mapped.push_back(std::invoke(f, item));
  return mapped;
}

}  // namespace gx
