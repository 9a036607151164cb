#pragma once

#include "ir/rules.h"

namespace gx::ir {

/// An input of its graph. Only a Builder makes these.
struct Parameter {
  static constexpr std::string_view name = "parameter";
  static constexpr Traits traits = {.operands = 0, .derivative = Derivative::zero};
  Type type;
  bool operator==(const Parameter&) const = default;

  Type infer() const;
  Literal evaluate(const Type& result) const;
};

struct Constant {
  static constexpr std::string_view name = "constant";
  static constexpr Traits traits = {.operands = 0, .derivative = Derivative::zero};
  Literal literal;
  bool operator==(const Constant&) const = default;

  Type infer() const;
  Literal evaluate(const Type& result) const;
};

/// Each element is its own index along `axis`.
struct Iota {
  static constexpr std::string_view name = "iota";
  static constexpr Traits traits = {.operands = 0, .derivative = Derivative::zero};
  Type type;
  int axis = 0;
  bool operator==(const Iota&) const = default;

  Type infer() const;
  Literal evaluate(const Type& result) const;
};

}  // namespace gx::ir
