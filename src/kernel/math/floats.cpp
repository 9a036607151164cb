#include "kernel/math/floats.h"

#include <bit>

namespace gx::kernel::math {

std::optional<double> known_value(Expr x) {
  if (x->kind != ExprKind::constant) return std::nullopt;
  if (x.dtype() == float64) return std::bit_cast<double>(x->immediate);
  return std::bit_cast<float>(static_cast<std::uint32_t>(x->immediate));
}

Expr power_of_two(Expr field) {
  const Expr one = constant(itemsize(field.dtype()) == 8 ? float64 : float32, 1);
  return bitcast(one.dtype(), field << Format(one).fraction_bits);
}

NearestInteger::NearestInteger(Expr x, double factor, int offset) {
  // In a sum this large the last place is worth 1, so the addition itself rounds to an integer.
  const Expr shifter = like(x, 1.5 / Format(x).epsilon() + offset);
  const Expr shifted = fma(x, like(x, factor), shifter);
  value = shifted - shifter;
  low_bits = bits_of(shifted);
}

}  // namespace gx::kernel::math
