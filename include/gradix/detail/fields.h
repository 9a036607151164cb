#pragma once

#include <cstddef>
#include <type_traits>
#include <utility>

// Reaches the fields of a plain struct without its help.
namespace gx::detail {

inline constexpr std::size_t most_fields = 32;

/// Stands for the initializer of any field. A field's own converting constructor binds it better,
/// so the two are never ambiguous.
struct AnyField {
  template <class T>
  operator T() const&&;
};

template <class T, std::size_t... I>
constexpr bool takes_initializers(std::index_sequence<I...> /*positions*/) {
  return requires { T{(static_cast<void>(I), AnyField{})...}; };
}

template <class T, std::size_t Count = most_fields + 1>
constexpr std::size_t count_fields() {
  if constexpr (Count == 0 || takes_initializers<T>(std::make_index_sequence<Count>())) {
    return Count;
  } else {
    return count_fields<T, Count - 1>();
  }
}

/// Calls `use` once, with all the fields.
template <class T, class Use>
void with_fields(T& value, const Use& use) {
  constexpr std::size_t count = count_fields<std::remove_const_t<T>>();
  static_assert(count <= most_fields, "a struct in a tree has at most 32 fields; nest some");
  static_assert(count > 0, "a struct in a tree needs plain fields, without references");
#define GRADIX_FIELDS(size, ...)   \
  if constexpr (count == (size)) { \
    auto& [__VA_ARGS__] = value;   \
    use(__VA_ARGS__);              \
  }
  GRADIX_FIELDS(1, a)
  GRADIX_FIELDS(2, a, b)
  GRADIX_FIELDS(3, a, b, c)
  GRADIX_FIELDS(4, a, b, c, d)
  GRADIX_FIELDS(5, a, b, c, d, e)
  GRADIX_FIELDS(6, a, b, c, d, e, f)
  GRADIX_FIELDS(7, a, b, c, d, e, f, g)
  GRADIX_FIELDS(8, a, b, c, d, e, f, g, h)
  GRADIX_FIELDS(9, a, b, c, d, e, f, g, h, i)
  GRADIX_FIELDS(10, a, b, c, d, e, f, g, h, i, j)
  GRADIX_FIELDS(11, a, b, c, d, e, f, g, h, i, j, k)
  GRADIX_FIELDS(12, a, b, c, d, e, f, g, h, i, j, k, l)
  GRADIX_FIELDS(13, a, b, c, d, e, f, g, h, i, j, k, l, m)
  GRADIX_FIELDS(14, a, b, c, d, e, f, g, h, i, j, k, l, m, n)
  GRADIX_FIELDS(15, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o)
  GRADIX_FIELDS(16, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p)
  GRADIX_FIELDS(17, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q)
  GRADIX_FIELDS(18, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r)
  GRADIX_FIELDS(19, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s)
  GRADIX_FIELDS(20, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t)
  GRADIX_FIELDS(21, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u)
  GRADIX_FIELDS(22, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v)
  GRADIX_FIELDS(23, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w)
  GRADIX_FIELDS(24, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x)
  GRADIX_FIELDS(25, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x, y)
  GRADIX_FIELDS(26, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x, y, z)
  GRADIX_FIELDS(27, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x, y, z, A)
  GRADIX_FIELDS(28, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x, y, z, A,
                B)
  GRADIX_FIELDS(29, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x, y, z, A,
                B, C)
  GRADIX_FIELDS(30, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x, y, z, A,
                B, C, D)
  GRADIX_FIELDS(31, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x, y, z, A,
                B, C, D, E)
  GRADIX_FIELDS(32, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x, y, z, A,
                B, C, D, E, F)
#undef GRADIX_FIELDS
}

}  // namespace gx::detail
