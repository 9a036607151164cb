#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "base/type.h"

namespace gx::ir {

struct Node;
class Graph;

/// One result of a node.
struct Value {
  const Node* node = nullptr;
  int index = 0;

  const Type& type() const;
  DType dtype() const { return type().dtype; }
  const Extents& shape() const { return type().shape; }
  int rank() const { return type().rank(); }
  bool operator==(const Value&) const = default;
};

using Values = std::vector<Value>;

/// A tangent or cotangent. An empty one is known to be zero.
using Tangent = std::optional<Value>;
using Tangents = std::vector<Tangent>;

/// A value under vmap. Without an axis it is the same for the whole batch.
struct Batched {
  Value value;
  std::optional<int> axis;
};

/// A finished graph. It is closed: what it needs from outside arrives as parameters.
using Region = std::shared_ptr<const Graph>;

}  // namespace gx::ir

template <>
struct std::hash<gx::ir::Value> {
  size_t operator()(const gx::ir::Value& value) const {
    return gx::hash_combine(std::hash<const void*>()(value.node), value.index);
  }
};
