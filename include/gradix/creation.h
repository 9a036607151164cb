#pragma once

#include <gradix/array.h>

#include <iterator>

// Making arrays. Without a dtype, floats are float32 and integers int32, but `array` keeps the C++
// type of its elements.
namespace gx {

namespace detail {

/// Copies `count` elements, which must fill the shape.
Array copy_elements(const void* elements, std::size_t count, DType dtype, const Shape& shape,
                    const Location& at);
[[noreturn]] void refuse_ragged(const Shape& expected, const Location& at);

/// Contiguous even for bool.
template <class E>
using ElementVector = std::vector<std::conditional_t<std::is_same_v<E, bool>, std::uint8_t, E>>;

/// Gathers the elements and the shape of nested lists.
template <Element E>
class NestedList {
 public:
  template <class List>
  static Array to_array(const List& list, std::optional<DType> dtype, const Location& at) {
    NestedList nested;
    nested.add(list, 0);
    if (nested.ragged_) refuse_ragged(nested.shape_, at);
    const auto& elements = nested.elements_;
    return copy_elements(elements.data(), elements.size(), dtype_of<E>, nested.shape_, at)
        .astype(dtype.value_or(dtype_of<E>), at);
  }

 private:
  void add(E element, std::size_t /*depth*/) { elements_.push_back(element); }
  template <class Item>
  void add(std::initializer_list<Item> list, std::size_t depth) {
    if (depth == shape_.size()) shape_.push_back(std::ssize(list));
    ragged_ |= shape_[depth] != std::ssize(list);
    for (const Item& item : list) add(item, depth + 1);
  }

  ElementVector<E> elements_;
  Shape shape_;
  bool ragged_ = false;
};

template <class E>
using List = std::initializer_list<E>;

/// A vector, span or other sized range of elements.
template <class R>
concept ElementRange = requires(const R& range) {
  std::size(range);
  requires Element<std::iter_value_t<decltype(std::begin(range))>>;
};

}  // namespace detail

/// A copy of the elements, in row-major order.
template <detail::ElementRange R>
Array array(const R& elements, const Shape& shape, Location at = Location::current()) {
  using E = std::iter_value_t<decltype(std::begin(elements))>;
  if constexpr (std::contiguous_iterator<decltype(std::begin(elements))>) {
    return detail::copy_elements(std::data(elements), std::size(elements), dtype_of<E>, shape, at);
  } else {
    const detail::ElementVector<E> copy(std::begin(elements), std::end(elements));
    return detail::copy_elements(copy.data(), copy.size(), dtype_of<E>, shape, at);
  }
}
template <detail::ElementRange R>
Array array(const R& elements, Location at = Location::current()) {
  return array(elements, Shape{static_cast<std::int64_t>(std::size(elements))}, at);
}
template <Element E>
Array array(detail::List<E> elements, const Shape& shape, Location at = Location::current()) {
  return array<detail::List<E>>(elements, shape, at);
}

/// A scalar, or nested lists of up to four levels.
template <Element E>
Array array(E scalar, std::optional<DType> dtype = {}, Location at = Location::current()) {
  return detail::NestedList<E>::to_array(scalar, dtype, at);
}
template <Element E>
Array array(detail::List<E> list, std::optional<DType> dtype = {},
            Location at = Location::current()) {
  return detail::NestedList<E>::to_array(list, dtype, at);
}
template <Element E>
Array array(detail::List<detail::List<E>> list, std::optional<DType> dtype = {},
            Location at = Location::current()) {
  return detail::NestedList<E>::to_array(list, dtype, at);
}
template <Element E>
Array array(detail::List<detail::List<detail::List<E>>> list, std::optional<DType> dtype = {},
            Location at = Location::current()) {
  return detail::NestedList<E>::to_array(list, dtype, at);
}
template <Element E>
Array array(detail::List<detail::List<detail::List<detail::List<E>>>> list,
            std::optional<DType> dtype = {}, Location at = Location::current()) {
  return detail::NestedList<E>::to_array(list, dtype, at);
}

Array zeros(const Shape& shape, DType dtype = float32, Location at = Location::current());
Array ones(const Shape& shape, DType dtype = float32, Location at = Location::current());
/// Without a dtype it has that of `value`, and is weakly typed if that is a C++ number.
Array full(const Shape& shape, const Operand& value, std::optional<DType> dtype = {});
Array zeros_like(const Operand& x);
Array ones_like(const Operand& x);
Array full_like(const Operand& x, const Operand& value);

/// start, start + step, ... up to but not including stop. The arguments are C++ numbers.
Array arange(const Operand& stop, std::optional<DType> dtype = {});
Array arange(const Operand& start, const Operand& stop, const Operand& step = 1,
             std::optional<DType> dtype = {});
/// `count` evenly spaced values from start to stop, both included.
Array linspace(const Operand& start, const Operand& stop, std::int64_t count,
               std::optional<DType> dtype = {});

Array eye(std::int64_t n, DType dtype = float32, Location at = Location::current());
/// Ones on the diagonal that is `offset` above the main one.
Array eye(std::int64_t rows, std::int64_t columns, std::int64_t offset = 0, DType dtype = float32,
          Location at = Location::current());
/// Zeroes what lies above, or below, the diagonal `offset` of the last two axes.
Array tril(const Operand& x, std::int64_t offset = 0);
Array triu(const Operand& x, std::int64_t offset = 0);

}  // namespace gx
