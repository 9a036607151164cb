#include "ir/axes.h"
#include "ir/build.h"
#include "ir/checks.h"
#include "ir/ops/kinds.h"
#include "ir/reference.h"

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

}  // namespace gx::ir
