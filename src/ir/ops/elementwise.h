#pragma once

#include "ir/literal.h"
#include "ir/value.h"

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

struct Unary {
  static constexpr std::string_view name = "unary";
  UnaryKind kind;
  bool operator==(const Unary&) const = default;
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

struct Binary {
  static constexpr std::string_view name = "binary";
  BinaryKind kind;
  bool operator==(const Binary&) const = default;
};

enum class Comparison : std::uint8_t { eq, ne, lt, le, gt, ge };

struct Compare {
  static constexpr std::string_view name = "compare";
  Comparison direction;
  bool operator==(const Compare&) const = default;
};

/// Operands: a bool condition, the value where it holds, the value where it does not.
struct Select {
  static constexpr std::string_view name = "select";
  bool operator==(const Select&) const = default;
};

/// Floats become integers by truncation, saturating, with NaN as 0. Anything becomes bool by
/// comparison with zero. Complex becomes any other type through its real part.
struct Convert {
  static constexpr std::string_view name = "convert";
  DType dtype;
  bool operator==(const Convert&) const = default;
};

/// Rereads the bytes. A narrower type adds a last axis; a wider type removes it.
struct Bitcast {
  static constexpr std::string_view name = "bitcast_convert";
  DType dtype;
  bool operator==(const Bitcast&) const = default;
};

/// The Threefry-2x32 hash with 20 rounds. Operands: two key words and two counter words, all
/// uint32. It has two results.
struct Threefry {
  static constexpr std::string_view name = "threefry2x32";
  bool operator==(const Threefry&) const = default;
};

}  // namespace gx::ir
