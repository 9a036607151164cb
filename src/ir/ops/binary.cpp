#include "ir/axes.h"
#include "ir/build.h"
#include "ir/checks.h"
#include "ir/ops/kinds.h"
#include "ir/reference.h"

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

}  // namespace gx::ir
