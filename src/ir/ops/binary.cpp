#include "ir/build.h"
#include "ir/checks.h"
#include "ir/ops/kinds.h"
#include "ir/reference.h"
#include "ir/tangents.h"

namespace gx::ir {
namespace {

kinds::Domain domain(BinaryKind kind) {
  using enum BinaryKind;
  // clang-format off
  switch (kind) {
    case add: return {"add", kinds::all};
    case subtract: return {"subtract", kinds::numbers};
    case multiply: return {"multiply", kinds::all};
    case divide: return {"divide", kinds::numbers};
    case remainder: return {"remainder", kinds::real_numbers};
    case power: return {"power", kinds::numbers};
    case maximum: return {"maximum", kinds::all};
    case minimum: return {"minimum", kinds::all};
    case atan2: return {"atan2", kinds::floats};
    case and_: return {"and", kinds::bitwise};
    case or_: return {"or", kinds::bitwise};
    case xor_: return {"xor", kinds::bitwise};
    case shift_left: return {"shift_left", kinds::integers};
    case shift_right_logical: return {"shift_right_logical", kinds::integers};
    case shift_right_arithmetic: return {"shift_right_arithmetic", kinds::integers};
    case complex: return {"complex", kinds::floats};
  }
  // clang-format on
  unreachable();
}

Value equal(Value a, Value b) { return compare(Comparison::eq, a, b); }

/// How much of a maximum or minimum is owed to `x`: all, none, or half at a tie.
Value share(Value x, Value other, Value result) {
  const Value if_chosen = select(equal(other, result), full_like(x, 0.5), full_like(x, 1));
  return where(equal(x, result), if_chosen);
}

Tangent power_jvp(Value result, const Dual& base, const Dual& exponent) {
  const Value x = base.value;
  const Value n = exponent.value;
  const Tangent through_base = scaled(base.tangent, [&] {
    // x^0 is constant even at zero, where n * x^(n - 1) would be 0 * infinity.
    const Value zero = full_like(x, 0);
    const Value one = full_like(x, 1);
    const Value both_zero = binary(BinaryKind::and_, equal(x, zero), equal(n, zero));
    return n * binary(BinaryKind::power, select(both_zero, one, x), n - one);
  });
  return add(through_base,
             scaled(exponent.tangent, [&] { return unary(UnaryKind::log, nonzero(x)) * result; }));
}

}  // namespace

std::string_view name_of(BinaryKind kind) { return domain(kind).name; }

Type Binary::infer(const Type& a, const Type& b) const {
  const auto [op, taken] = domain(kind);
  require_same_dtype(op, a, b);
  require_same_shape(op, a, b);
  require_kind(op, a, taken);
  if (kind != BinaryKind::complex) return a;
  require(!is_small_float(a.dtype), op, "takes float32 or float64 parts, not {}", a);
  return a.with(complex_type(a.dtype));
}

Literal Binary::evaluate(const Type& result, const Literal& a, const Literal& b) const {
  return generate(result, [&](int64_t at) { return compute(kind, load(a, at), load(b, at)); });
}

Tangent Binary::jvp(Value result, const Dual& a, const Dual& b) const {
  const Value x = a.value;
  const Value y = b.value;
  switch (kind) {
    case BinaryKind::add:
      return add(a.tangent, b.tangent);
    case BinaryKind::subtract:
      return subtract(a.tangent, b.tangent);
    case BinaryKind::multiply:
      return add(scaled(a.tangent, [&] { return y; }), scaled(b.tangent, [&] { return x; }));
    case BinaryKind::divide:  // One division, and nothing to store but the result and the divisor.
      return *subtract(a.tangent, scaled(b.tangent, [&] { return result; })) / y;
    case BinaryKind::remainder: {
      const auto quotient = [&] { return unary(UnaryKind::round_nearest_even, (x - result) / y); };
      return subtract(a.tangent, scaled(b.tangent, quotient));
    }
    case BinaryKind::power:
      return power_jvp(result, a, b);
    case BinaryKind::maximum:
    case BinaryKind::minimum: {
      const Tangent through_a = scaled(a.tangent, [&] { return share(x, y, result); });
      return add(through_a, scaled(b.tangent, [&] { return share(y, x, result); }));
    }
    case BinaryKind::atan2: {
      const Value norm = x * x + y * y;
      const Tangent through_a = scaled(a.tangent, [&] { return y / norm; });
      return subtract(through_a, scaled(b.tangent, [&] { return x / norm; }));
    }
    case BinaryKind::complex:
      return binary(kind, tangent_or_zeros(a), tangent_or_zeros(b));
    default:
      unreachable();
  }
}

Tangents Binary::transpose(Value cotangent, const Slot& a, const Slot& b) const {
  const std::string_view op = name_of(kind);
  const auto unchanged = [&] { return cotangent; };
  switch (kind) {
    case BinaryKind::add:
      return {if_linear(a, unchanged), if_linear(b, unchanged)};
    case BinaryKind::subtract:
      return {if_linear(a, unchanged), if_linear(b, [&] { return -cotangent; })};
    case BinaryKind::multiply:
      return {if_linear(a, [&] { return cotangent * known(op, b); }),
              if_linear(b, [&] { return cotangent * known(op, a); })};
    case BinaryKind::divide:
      return {cotangent / known(op, b), std::nullopt};
    case BinaryKind::complex:
      return {if_linear(a, [&] { return unary(UnaryKind::real, cotangent); }),
              if_linear(b, [&] { return -unary(UnaryKind::imag, cotangent); })};
    default:
      refuse_transpose(op);
  }
}

}  // namespace gx::ir
