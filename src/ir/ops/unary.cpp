#include <numbers>

#include "ir/build.h"
#include "ir/checks.h"
#include "ir/ops/kinds.h"
#include "ir/reference.h"
#include "ir/tangents.h"

namespace gx::ir {
namespace {

kinds::Domain domain(UnaryKind kind) {
  using enum UnaryKind;
  // clang-format off
  switch (kind) {
    case negate: return {"negate", kinds::numbers};
    case abs: return {"abs", kinds::signed_numbers};
    case sign: return {"sign", kinds::signed_numbers};
    case not_: return {"not", kinds::bitwise};
    case popcnt: return {"popcnt", kinds::integers};
    case count_leading_zeros: return {"count_leading_zeros", kinds::integers};
    case floor: return {"floor", kinds::floats};
    case ceil: return {"ceil", kinds::floats};
    case round_nearest_even: return {"round_nearest_even", kinds::floats};
    case round_nearest_afz: return {"round_nearest_afz", kinds::floats};
    case is_finite: return {"is_finite", kinds::floats};
    case real: return {"real", kinds::inexact};
    case imag: return {"imag", kinds::inexact};
    case sqrt: return {"sqrt", kinds::inexact};
    case rsqrt: return {"rsqrt", kinds::inexact};
    case cbrt: return {"cbrt", kinds::floats};
    case exp: return {"exponential", kinds::inexact};
    case expm1: return {"exponential_minus_one", kinds::inexact};
    case log: return {"log", kinds::inexact};
    case log1p: return {"log_plus_one", kinds::inexact};
    case logistic: return {"logistic", kinds::inexact};
    case tanh: return {"tanh", kinds::inexact};
    case sin: return {"sine", kinds::inexact};
    case cos: return {"cosine", kinds::inexact};
    case tan: return {"tan", kinds::inexact};
    case erf: return {"erf", kinds::floats};
    case erfc: return {"erfc", kinds::floats};
    case erf_inv: return {"erf_inv", kinds::floats};
  }
  // clang-format on
  unreachable();
}

Value complex_of(Value real, Value imag) { return binary(BinaryKind::complex, real, imag); }

Value times_i(Value real) { return complex_of(full_like(real, 0), real); }

/// The derivative at `x` of a smooth function whose value there is `y`.
Value slope(UnaryKind kind, Value x, Value y) {
  using enum UnaryKind;
  const auto number = [&](double value) { return full_like(x, value); };
  constexpr double erf_slope = 2 * std::numbers::inv_sqrtpi;
  // clang-format off
  switch (kind) {
    case sqrt: return number(0.5) / y;
    case rsqrt: return number(-0.5) * (y / x);
    case cbrt: return number(1.0 / 3) / (y * y);
    case exp: return y;
    case expm1: return y + number(1);
    case logistic: return y * (number(1) - y);
    case tanh: return (number(1) + y) * (number(1) - y);
    case sin: return unary(cos, x);
    case cos: return -unary(sin, x);
    case tan: return number(1) + y * y;
    case erf: return number(erf_slope) * unary(exp, -(x * x));
    case erfc: return number(-erf_slope) * unary(exp, -(x * x));
    case erf_inv: return number(1 / erf_slope) * unary(exp, y * y);
    default: unreachable();
  }
  // clang-format on
}

/// The slope at zero is 1 for a real number and 0 for a complex one.
Value abs_jvp(Value x, Value magnitude, Value dx) {
  using enum UnaryKind;
  if (!is_complex(x.dtype())) return select(compare(Comparison::ge, x, full_like(x, 0)), dx, -dx);
  const Value divisor = nonzero(magnitude);
  return unary(real, dx * complex_of(unary(real, x) / divisor, -unary(imag, x) / divisor));
}

}  // namespace

std::string_view name_of(UnaryKind kind) { return domain(kind).name; }

Type Unary::infer(const Type& x) const {
  using enum UnaryKind;
  require_kind(name_of(kind), x, domain(kind).kinds);
  if (kind == is_finite) return x.with(bool_);
  return kind == abs || kind == real || kind == imag ? x.with(real_type(x.dtype)) : x;
}

Literal Unary::evaluate(const Type& result, const Literal& x) const {
  return generate(result, [&](int64_t at) { return compute(kind, load(x, at)); });
}

Tangent Unary::jvp(Value result, const Dual& x) const {
  using enum UnaryKind;
  const Value dx = *x.tangent;
  const bool real_input = !is_complex(x.value.dtype());
  switch (kind) {
    case negate:
    case real:
    case imag:
      return unary(kind, dx);
    case floor:
    case ceil:
    case round_nearest_even:
    case round_nearest_afz:
      return std::nullopt;
    case sign:  // A complex sign turns as the argument does.
      if (real_input) return std::nullopt;
      return times_i(unary(imag, dx / nonzero(x.value))) * result;
    case abs:
      return abs_jvp(x.value, result, dx);
    case log:
      return dx / x.value;
    case log1p:
      return dx / (x.value + full_like(dx, 1));
    default:
      return dx * slope(kind, x.value, result);
  }
}

// A complex cotangent c pairs with a tangent t as real(c * t), without a conjugate.
Value Unary::transpose(Value cotangent, const Slot& x) const {
  if (kind == UnaryKind::negate) return -cotangent;
  if (kind == UnaryKind::real) return convert(cotangent, x.type.dtype);
  if (kind != UnaryKind::imag) refuse_transpose(name_of(kind));
  return is_complex(x.type.dtype) ? times_i(-cotangent) : zeros(x.type);
}

}  // namespace gx::ir
