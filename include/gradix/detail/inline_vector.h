#pragma once

#include <array>
#include <cstddef>
#include <iterator>
#include <utility>
#include <vector>

namespace gx::detail {

/// A list that allocates only once it holds more than `Capacity` items.
template <class T, std::size_t Capacity>
class InlineVector {
 public:
  InlineVector() {}  // NOLINT(modernize-use-equals-default): that would zero the unused items.

  void push_back(T item) {
    if (size_ < Capacity) [[likely]] {
      near_[size_++] = std::move(item);
      return;
    }
    if (far_.empty())
      far_.assign(std::move_iterator(near_.begin()), std::move_iterator(near_.end()));
    far_.push_back(std::move(item));
    ++size_;
  }

  std::size_t size() const { return size_; }
  T* begin() { return size_ <= Capacity ? near_.data() : far_.data(); }
  const T* begin() const { return size_ <= Capacity ? near_.data() : far_.data(); }
  T* end() { return begin() + size_; }
  const T* end() const { return begin() + size_; }
  T& operator[](std::size_t i) { return begin()[i]; }
  const T& operator[](std::size_t i) const { return begin()[i]; }

 private:
  std::size_t size_ = 0;
  std::array<T, Capacity> near_;
  std::vector<T> far_;
};

}  // namespace gx::detail
