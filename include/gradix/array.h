#pragma once

#include <gradix/dtype.h>
#include <gradix/error.h>

#include <cstdint>
#include <memory>
#include <vector>

namespace gx {

using Shape = std::vector<std::int64_t>;

namespace detail {
struct ArrayState;
}

/// An immutable array. Copies are cheap and share the elements.
class Array {
 public:
  /// A placeholder, to be assigned before use.
  Array() = default;
  explicit Array(std::shared_ptr<detail::ArrayState> state) : state_(std::move(state)) {}

  DType dtype() const;
  const Shape& shape() const;
  /// Whether it came from C++ scalars alone, and so yields its type to the other operand.
  bool is_weak() const;

  const std::shared_ptr<detail::ArrayState>& state() const { return state_; }

 private:
  std::shared_ptr<detail::ArrayState> state_;
};

}  // namespace gx
