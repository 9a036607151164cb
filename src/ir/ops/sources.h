#pragma once

#include "ir/literal.h"
#include "ir/value.h"

namespace gx::ir {

/// An input of its graph. Only a Builder makes these.
struct Parameter {
  static constexpr std::string_view name = "parameter";
  Type type;
  bool operator==(const Parameter&) const = default;
};

struct Constant {
  static constexpr std::string_view name = "constant";
  Literal literal;
  bool operator==(const Constant&) const = default;
};

/// Each element is its own index along `axis`.
struct Iota {
  static constexpr std::string_view name = "iota";
  Type type;
  int axis = 0;
  bool operator==(const Iota&) const = default;
};

}  // namespace gx::ir
