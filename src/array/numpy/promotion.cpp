#include "array/numpy/promotion.h"

#include <gradix/elementwise.h>

#include <utility>

#include "array/bind.h"
#include "array/numpy/checks.h"

namespace gx {
namespace {

/// Orders bool, integer, real and complex.
int category(DType dtype) {
  if (is_inexact(dtype)) return is_complex(dtype) ? 3 : 2;
  return is_integer(dtype) ? 1 : 0;
}

api::Promoted weak_default(int category) {
  constexpr DType defaults[] = {bool_, int32, float32, complex64};
  return {defaults[category], category > 0};
}

/// As in JAX, a narrow type is kept apart, since no wider type is the evident one to meet in.
void check_joinable(DType a, DType b) {
  api::check(a == b || (!is_narrow(a) && !is_narrow(b)),
             "cannot mix {} and {} without an explicit astype", a, b);
}

api::Promoted join_integers(DType a, DType b) {
  check_joinable(a, b);
  if (is_signed(a) == is_signed(b)) return {itemsize(a) >= itemsize(b) ? a : b};
  if (is_signed(b)) std::swap(a, b);
  if (b == uint64) return {float32, true};
  return {signed_type(std::max(itemsize(a), 2 * itemsize(b)))};
}

DType join_floats(DType a, DType b) {
  check_joinable(a, b);
  if (a == b) return a;
  return a == float64 || b == float64 ? float64 : float32;
}

template <class Integer>
bool fits(Integer value, DType dtype) {
  const std::uint64_t highest = highest_integer(dtype);
  const int64_t lowest = is_signed(dtype) ? -static_cast<int64_t>(highest) - 1 : 0;
  return std::cmp_greater_equal(value, lowest) && std::cmp_less_equal(value, highest);
}

ir::Literal literal_of(const Scalar& number, DType dtype) {
  const auto real = [&](double value) { return ir::Literal::scalar(dtype, value); };
  const auto integer = [&]<std::integral Integer>(Integer value) {
    if (!is_integer(dtype)) return real(static_cast<double>(value));
    api::check(fits(value, dtype), "the integer {} does not fit {}", value, dtype);
    return ir::Literal::integer(dtype, static_cast<int64_t>(value));
  };
  const auto truth = [&](bool value) { return real(value ? 1 : 0); };
  const auto complex = [&](std::complex<double> value) {
    if (dtype == bool_) return truth(value != 0.0);
    ir::Literal literal = real(value.real());
    if (dtype == complex64) literal.elements<std::complex<float>>()[0] = std::complex<float>(value);
    if (dtype == complex128) literal.elements<std::complex<double>>()[0] = value;
    return literal;
  };
  return std::visit(Overloaded{real, integer, truth, complex}, number);
}

Array weak_scalar(const Scalar& number) {
  const DType dtype =
      std::visit(Overloaded{[](bool) { return bool_; }, [](double) { return float32; },
                            [](std::complex<double>) { return complex64; },
                            []<std::integral Integer>(Integer value) {
                              return fits(value, int32) ? int32 : dtype_of<Integer>;
                            }},
                 number);
  return detail::from_literal(literal_of(number, dtype), dtype != bool_);
}

}  // namespace

Operand::Operand(Location at, const Scalar& number)
    : Array(weak_scalar(number)), location_(at), scalar_(number) {}

DType promote_types(DType a, DType b) { return api::join({a}, {b}).dtype; }

namespace api {

Promoted join(Promoted a, Promoted b) {
  if (category(a.dtype) < category(b.dtype)) std::swap(a, b);
  const int high = category(a.dtype);
  const int low = category(b.dtype);
  if (a.weak) {
    // A weak integer is wider than int32 only if its value needs to be.
    if (is_integer(a.dtype) && (b.weak || low < high)) return itemsize(b.dtype) == 8 ? b : a;
    if (b.weak || (low < high && !is_inexact(b.dtype))) return weak_default(high);
    return {low == high ? b.dtype : complex_type(join_floats(b.dtype, float32))};
  }
  if (b.weak || b.dtype == bool_) return a;
  if (is_integer(a.dtype)) return join_integers(a.dtype, b.dtype);
  if (is_integer(b.dtype)) return a;
  const DType part = join_floats(real_type(a.dtype), real_type(b.dtype));
  return {is_complex(a.dtype) ? complex_type(part) : part};
}

Promoted promoted(const std::vector<Array>& arrays) {
  Promoted type;
  for (const Array& x : arrays) type = join(type, promoted(x));
  return type;
}

Promoted inexact(Promoted type) {
  if (is_inexact(type.dtype)) return type;
  return {!type.weak && itemsize(type.dtype) == 8 ? float64 : float32, type.weak};
}

void check_fits(int64_t value, DType dtype) { literal_of(value, dtype); }

Array convert(const Operand& x, Promoted type) {
  if (x.dtype() == type.dtype) return detail::with_weak(x, type.weak);
  if (x.scalar()) return detail::from_literal(literal_of(*x.scalar(), type.dtype), type.weak);
  return detail::with_weak(detail::bind(ir::Convert{type.dtype}, {x}), type.weak);
}

Array convert_update(const Operand& values, const Array& target) {
  check(category(values.dtype()) <= category(target.dtype()),
        "cannot put {} in {} without an explicit astype", values, target);
  return convert(values, promoted(target));
}

Array widen(const Operand& x) {
  const Promoted type = inexact(promoted(x));
  return convert(x, is_small_float(type.dtype) ? Promoted{float32} : type);
}

}  // namespace api
}  // namespace gx
