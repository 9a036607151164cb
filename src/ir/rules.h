#pragma once

#include <span>
#include <string_view>

#include "ir/literal.h"
#include "ir/value.h"

// An op is a struct of attributes whose members are its rules. A rule takes one argument per
// operand, or one span if their number varies, and deals in vectors only if the op may have
// several results:
//
//   infer(operands...)                   the result's type, or an Error
//   evaluate(result type, operands...)   the reference meaning
//   jvp(result, operands...)             the result's tangent
//   transpose(cotangent, operands...)    the cotangents of the linear operands
//   batch(batch size, operands...)       the op over a batch
//
// The op's `traits` say which of them it shares with others or has no use for.
namespace gx::ir {

enum class Derivative : std::uint8_t {
  /// The results are locally constant.
  zero,
  /// The op is linear in its inexact operands, so it is its own jvp. It states `transpose`.
  linear,
  /// Some uses of the op are linear. It states `jvp` and `transpose`.
  partly_linear,
  /// It states `jvp`.
  nonlinear,
  /// The transformations differentiate and batch it, through its regions.
  of_regions,
};

struct Traits {
  static constexpr int variadic = -1;

  int operands = variadic;
  Derivative derivative;
  /// Its operands and results have one shape, and it shares their batching rule.
  bool elementwise = false;
};

/// An operand under jvp.
struct Dual {
  Value value;
  Tangent tangent;
};

/// An operand under transposition: a known value, or else one that the op is linear in.
struct Slot {
  Type type;
  std::optional<Value> known;
};

}  // namespace gx::ir
