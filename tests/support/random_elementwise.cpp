#include <cmath>

#include "ir/axes.h"
#include "ir/build.h"
#include "support/random_generator.h"

namespace gx::test {
namespace {

using namespace ir;
using enum UnaryKind;
using enum BinaryKind;

DType inexact_dtype(Generator& g) {
  return !g.is_smooth() && g.chance(0.15) ? g.one_of({complex64, complex128}) : g.float_dtype();
}

/// A value that is not exact, in its own type if it has a suitable one.
Sample any_bounded(Generator& g) {
  const Sample x = g.any();
  return x.facts.grade != Grade::exact ? x : cast(x, inexact_dtype(g), Grade::approximate);
}

/// A value that may meet an op that jumps.
Sample any_exact(Generator& g) {
  const DType dtype = g.chance(0.7) ? g.any().dtype() : g.any_dtype();
  return g.any_as(dtype, Grade::exact);
}

void integer_op(Generator& g) {
  const DType dtype = g.chance(0.15) ? bool_ : g.integer_dtype();
  const Sample a = g.any_as(dtype, Grade::exact);
  if (g.chance(0.25)) {
    const UnaryKind kind = dtype == bool_ ? not_
                           : is_signed(dtype) && g.chance(0.4)
                               ? g.one_of({abs, sign})
                               : g.one_of({negate, not_, popcnt, count_leading_zeros});
    return g.keep({unary(kind, a.value)});
  }
  const BinaryKind kind = dtype == bool_ || g.chance(0.5)
                              ? g.one_of({add, multiply, maximum, minimum, and_, or_, xor_})
                              : g.one_of({subtract, divide, remainder, power, shift_left,
                                          shift_right_logical, shift_right_arithmetic});
  g.keep({binary(kind, a.value, g.like(a, a.shape()).value)});
}

/// The ops that IEEE 754 defines to the bit, on all kinds of numbers.
void exact_float_op(Generator& g) {
  const Sample a = g.any_as(g.float_dtype(), Grade::exact);
  if (g.chance(0.35)) {
    const UnaryKind kind = g.one_of({negate, abs, sign, floor, ceil, round_nearest_even,
                                     round_nearest_afz, sqrt, is_finite, real, imag});
    return g.keep({unary(kind, a.value), a.facts});
  }
  const Sample b = g.like(a, a.shape());
  const BinaryKind kind = g.one_of({add, subtract, multiply, divide, remainder, maximum, minimum});
  Facts facts = join(a.facts, b.facts);
  if (kind == multiply || kind == divide) {
    facts = {.spread = a.facts.spread + b.facts.spread + 1, .is_product = true};
  } else if (kind != maximum && kind != minimum) {
    if (facts.is_product && kind != remainder) return;
    facts.spread += a.dtype() == float64 ? 53 : 24;  // All the digits may cancel.
  }
  g.keep({binary(kind, a.value, b.value), facts});
}

void arithmetic(Generator& g) {
  const Sample a = any_bounded(g);
  const Sample b = g.like(a, a.shape());
  const bool has_kinks = !g.is_smooth() && is_float(a.dtype());
  const BinaryKind kind = has_kinks && g.chance(0.2) ? g.one_of({maximum, minimum})
                                                     : g.one_of({add, subtract, multiply});
  g.keep(g.chance(0.5) ? apply(kind, a, b) : apply(kind, b, a));
}

void math_function(Generator& g) {
  const Sample x = any_bounded(g);
  const bool has_parts = is_complex(x.dtype());
  const UnaryKind kind = !has_parts && g.chance(0.2)
                             ? g.one_of({cbrt, erf, erfc, erf_inv})
                             : g.one_of({negate, abs, real, imag, sqrt, rsqrt, exp, expm1, log,
                                         log1p, logistic, tanh, sin, cos, tan});
  const bool needs_positive =
      contains(std::array{sqrt, rsqrt, cbrt, log}, kind) || (kind == abs && g.is_smooth());
  const bool nears_pole = has_parts || contains(std::array{log1p, tan, erf_inv}, kind);
  const bool takes_all = contains(std::array{negate, real, imag}, kind);
  if (takes_all) return g.keep(apply(kind, x));
  if (has_parts && g.chance(0.1)) return g.keep(apply(sign, confine(x, 1, 0.5)));
  g.keep(apply(kind, needs_positive ? confine(x, 1.5, 1) : confine(x, 0, nears_pole ? 0.5 : 3)));
}

void quotient_or_power(Generator& g) {
  const Sample a = any_bounded(g);
  const Sample positive = confine(g.like(a, a.shape()), 1.5, 1);
  if (g.chance(0.5)) return g.keep(apply(divide, a, positive));
  if (is_float(a.dtype()) && g.chance(0.4)) return g.keep(apply(atan2, confine(a, 0, 1), positive));
  g.keep(apply(power, positive, confine(a, 0, 1)));
}

/// Math functions at the ends of their domains, alone and as the logarithm of a power.
void math_at_special_values(Generator& g) {
  const Type type{g.one_of({float32, float64}), g.any_shape()};
  const auto special = [&] {
    return g.input(type, [&] {
      const double magnitude = g.one_of<double>({0, 0.5, 1, 2, 3, INFINITY, NAN});
      return Scalar::round(float64, g.chance(0.6) ? magnitude : -magnitude);
    });
  };
  Value y = special();
  if (g.chance(0.4)) {
    const BinaryKind kind = g.one_of({power, power, atan2});
    y = binary(kind, y, special());
    if (kind == power && g.chance(0.5)) y = unary(log, y);
  } else {
    y = unary(g.one_of({rsqrt, cbrt, exp, expm1, log, log1p, logistic, tanh, sin, cos, tan, erf,
                        erfc, erf_inv}),
              y);
  }
  g.dead_ends.push_back({y, ulps(type.dtype, 16)});
}

void comparison(Generator& g) {
  const Sample a = any_exact(g);
  using enum Comparison;
  const Comparison direction = g.one_of({eq, ne, lt, le, gt, ge});
  g.keep({compare(direction, a.value, g.like(a, a.shape()).value)});
}

void selection(Generator& g) {
  const Sample a = g.any();
  const Sample b = g.like(a, a.shape());
  const Sample condition = g.make({bool_, a.shape()}, Grade::exact);
  g.keep({select(condition.value, a.value, b.value), join(a.facts, b.facts)});
}

void conversion(Generator& g) {
  const DType dtype = g.any_dtype();
  g.keep(g.any_as(dtype, g.any_grade(dtype)));
}

/// Later moves take the result as they take any exact float.
void narrow_float(Generator& g) {
  const DType dtype =
      g.one_of({float4_e2m1fn, float6_e2m3fn, float6_e3m2fn, float8_e3m4, float8_e4m3,
                float8_e4m3fn, float8_e4m3fnuz, float8_e4m3b11fnuz, float8_e5m2, float8_e5m2fnuz});
  const Sample a = g.any_as(dtype, Grade::exact);
  const BinaryKind kind = g.one_of({add, multiply, divide, maximum});
  g.keep({binary(kind, a.value, g.like(a, a.shape()).value), {.spread = 18}});
}

void make_complex(Generator& g) {
  const DType part = g.one_of({float32, float64});
  const Sample re = g.any_as(part, g.any_grade(part));
  const Sample im = g.like(re, re.shape());
  g.keep({binary(complex, re.value, im.value), join(re.facts, im.facts)});
}

void bitcast(Generator& g) {
  Sample x = any_exact(g);
  if (x.dtype() == bool_) return;
  if (is_complex(x.dtype())) {
    // There and back, since the halves of a float64 may be any float32, subnormals too.
    const Value halves = emit(Bitcast{complex64}, x.value);
    return g.keep({emit(Bitcast{x.dtype()}, halves), x.facts});
  }
  if (is_float(x.dtype())) {  // A NaN's bits are not defined.
    x.value = select(compare(Comparison::eq, x.value, x.value), x.value, full_like(x.value, 3));
  }
  const DType dtype = g.integer_dtype();
  const int ratio = bit_width(dtype) / bit_width(x.dtype());
  if (bit_width(x.dtype()) == 6) return;
  if (ratio > 1) {
    if (is_float(x.dtype())) return;
    x = g.like(x, inserted(x.shape(), x.rank(), ratio));
  }
  const Value bits = emit(Bitcast{dtype}, x.value);
  if (dtype != uint32) return g.keep({bits});
  // A float32 between 1 and 2, as random numbers are made.
  const Value mantissa = binary(shift_right_logical, bits, full_like(bits, 9));
  g.keep(
      {emit(Bitcast{float32}, binary(or_, mantissa, full_like(bits, 0x3F800000))), {.spread = 1}});
}

void threefry(Generator& g) {
  const Sample counter = g.any_as(uint32, Grade::exact);
  Values operands = {counter.value};
  while (operands.size() < 4)
    operands.insert(operands.begin(), g.like(counter, counter.shape()).value);
  for (const Value hash : emit_all(Threefry{}, operands)) g.keep({hash});
}

void iota(Generator& g) {
  const Type type{g.any_dtype(), g.any_of_rank(1).shape()};
  const int axis = g.between(0, type.rank() - 1);
  if (type.dtype == bool_) return;
  const Value counts = emit(Iota{type, axis});
  if (!is_inexact(type.dtype)) return g.keep({counts});
  const auto extent = static_cast<double>(type.shape[axis].value());
  g.keep({counts,
          rounded({g.is_smooth() ? Grade::approximate : Grade::whole, 0, extent}, type.dtype)});
}

}  // namespace

std::vector<Move> elementwise_moves() {
  return {
      {integer_op, 7, 2, 0},     {exact_float_op, 6, 2, 0},    {arithmetic, 10, 12, 14},
      {math_function, 6, 6, 10}, {quotient_or_power, 2, 2, 4}, {math_at_special_values, 1, 0, 0},
      {comparison, 2, 1, 0},     {selection, 3, 2, 2},         {conversion, 4, 3, 0},
      {make_complex, 1, 0, 0},   {bitcast, 2, 1, 0},           {threefry, 1, 1, 0},
      {iota, 1, 1, 1},           {narrow_float, 2, 1, 0},
  };
}

}  // namespace gx::test
