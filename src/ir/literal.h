#pragma once

#include <span>

#include "base/type.h"
#include "runtime/memory.h"

namespace gx::ir {

/// An array of static shape in host memory. Copies share the elements, which only the maker of
/// the literal may write.
class Literal {
 public:
  /// Uninitialized elements.
  explicit Literal(Type type) : type_(std::move(type)), memory_(type_.bytes().value()) {}
  Literal(Type type, runtime::Memory memory) : type_(std::move(type)), memory_(std::move(memory)) {}
  /// `value` converted to `dtype`.
  static Literal scalar(DType dtype, double value);
  static Literal integer(DType dtype, int64_t value);

  const Type& type() const { return type_; }
  const runtime::Memory& memory() const { return memory_; }
  std::byte* data() const { return memory_.data(); }
  template <Element T>
  std::span<T> elements() const {
    return {reinterpret_cast<T*>(data()), static_cast<size_t>(type_.size().value())};
  }

  /// The same type and the same bits.
  bool operator==(const Literal& other) const;

 private:
  Type type_;
  runtime::Memory memory_;
};

using Literals = std::vector<Literal>;

}  // namespace gx::ir
