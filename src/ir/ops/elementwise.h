#pragma once

#include "ir/rules.h"

// The operands of these ops all have the same shape. Small floats are computed in float32 and
// rounded after each op.
namespace gx::ir {

enum class UnaryKind : std::uint8_t {
  negate,
  abs,
  sign,
  not_,
  popcnt,
  count_leading_zeros,
  floor,
  ceil,
  round_nearest_even,
  round_nearest_afz,
  is_finite,
  real,
  imag,
  sqrt,
  rsqrt,
  cbrt,
  exp,
  expm1,
  log,
  log1p,
  logistic,
  tanh,
  sin,
  cos,
  tan,
  erf,
  erfc,
  erf_inv,
};

/// StableHLO's name for the op, such as "exponential".
std::string_view name_of(UnaryKind kind);

struct Unary {
  static constexpr std::string_view name = "unary";
  static constexpr Traits traits = {
      .operands = 1, .derivative = Derivative::partly_linear, .elementwise = true};
  UnaryKind kind;
  bool operator==(const Unary&) const = default;

  Type infer(const Type& x) const;
  Literal evaluate(const Type& result, const Literal& x) const;
  Tangent jvp(Value result, const Dual& x) const;
  Value transpose(Value cotangent, const Slot& x) const;
};

/// Integers wrap. x / 0 has all bits set and x % 0 is x; the lowest integer over -1 is itself,
/// with remainder 0. A shift by the width or more, read as unsigned, shifts every bit out.
/// Float `maximum` and `minimum` return NaN if either side is one, and order -0 below +0.
enum class BinaryKind : std::uint8_t {
  add,
  subtract,
  multiply,
  divide,
  remainder,
  power,
  maximum,
  minimum,
  atan2,
  and_,
  or_,
  xor_,
  shift_left,
  shift_right_logical,
  shift_right_arithmetic,
  complex,
};

std::string_view name_of(BinaryKind kind);

struct Binary {
  static constexpr std::string_view name = "binary";
  static constexpr Traits traits = {
      .operands = 2, .derivative = Derivative::partly_linear, .elementwise = true};
  BinaryKind kind;
  bool operator==(const Binary&) const = default;

  Type infer(const Type& a, const Type& b) const;
  Literal evaluate(const Type& result, const Literal& a, const Literal& b) const;
  Tangent jvp(Value result, const Dual& a, const Dual& b) const;
  Tangents transpose(Value cotangent, const Slot& a, const Slot& b) const;
};

enum class Comparison : std::uint8_t { eq, ne, lt, le, gt, ge };

struct Compare {
  static constexpr std::string_view name = "compare";
  static constexpr Traits traits = {
      .operands = 2, .derivative = Derivative::zero, .elementwise = true};
  Comparison direction;
  bool operator==(const Compare&) const = default;

  Type infer(const Type& a, const Type& b) const;
  Literal evaluate(const Type& result, const Literal& a, const Literal& b) const;
};

/// Operands: a bool condition, the value where it holds, the value where it does not.
struct Select {
  static constexpr std::string_view name = "select";
  static constexpr Traits traits = {
      .operands = 3, .derivative = Derivative::linear, .elementwise = true};
  bool operator==(const Select&) const = default;

  Type infer(const Type& condition, const Type& a, const Type& b) const;
  Literal evaluate(const Type& result, const Literal& condition, const Literal& a,
                   const Literal& b) const;
  Tangents transpose(Value cotangent, const Slot& condition, const Slot& a, const Slot& b) const;
};

/// Floats become integers by truncation, saturating, with NaN as 0. Anything becomes bool by
/// comparison with zero. Complex becomes any other type through its real part.
struct Convert {
  static constexpr std::string_view name = "convert";
  static constexpr Traits traits = {
      .operands = 1, .derivative = Derivative::linear, .elementwise = true};
  DType dtype;
  bool operator==(const Convert&) const = default;

  Type infer(const Type& x) const;
  Literal evaluate(const Type& result, const Literal& x) const;
  Value transpose(Value cotangent, const Slot& x) const;
};

/// Rereads the bits. A narrower type adds a last axis, low bits first; a wider type removes it.
struct Bitcast {
  static constexpr std::string_view name = "bitcast_convert";
  static constexpr Traits traits = {.operands = 1, .derivative = Derivative::zero};
  DType dtype;
  bool operator==(const Bitcast&) const = default;

  Type infer(const Type& x) const;
  Literal evaluate(const Type& result, const Literal& x) const;
  Batched batch(Extent batch_size, const Batched& x) const;
};

/// The Threefry-2x32 hash with 20 rounds. Operands: two key words and two counter words, all
/// uint32. It has two results.
struct Threefry {
  static constexpr std::string_view name = "threefry2x32";
  static constexpr Traits traits = {.derivative = Derivative::zero, .elementwise = true};
  bool operator==(const Threefry&) const = default;

  Types infer(std::span<const Type> operands) const;
  Literals evaluate(const Types& results, std::span<const Literal> operands) const;
};

}  // namespace gx::ir
